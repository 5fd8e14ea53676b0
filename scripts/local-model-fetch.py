"""Fetch IBM's Granite 4.0 350M (Apache-2.0) as a file that llama.cpp serves: `local-model-fetch.py granite.gguf`.

It takes IBM's own GGUF file. Where a mirror of Hugging Face lacks that, it converts the original weights.
It needs `pip install gguf huggingface_hub safetensors`, and exits with status 3 if neither can be downloaded.
"""

import json
import shutil
import sys
from pathlib import Path

import gguf
import huggingface_hub
import numpy
import safetensors

WEIGHTS = "ibm-granite/granite-4.0-350m"
PREBUILT_GGUF = ("ibm-granite/granite-4.0-350m-GGUF", "granite-4.0-350m-Q8_0.gguf")
UNAVAILABLE_EXIT_STATUS = 3
Q8_0 = gguf.GGMLQuantizationType.Q8_0


def download_file(repository, name):
    """The file's path in Hugging Face's cache. Every failure to download is an `OSError`."""
    return Path(huggingface_hub.hf_hub_download(repository, name))


def describe_network(writer, config):
    """Every layer of this model is an attention layer, so it fits llama.cpp's plain "granite" architecture."""
    setters = {
        "num_hidden_layers": writer.add_block_count,
        "max_position_embeddings": writer.add_context_length,
        "hidden_size": writer.add_embedding_length,
        "shared_intermediate_size": writer.add_feed_forward_length,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "rope_theta": writer.add_rope_freq_base,
        "embedding_multiplier": writer.add_embedding_scale,
        "attention_multiplier": writer.add_attention_scale,
        "residual_multiplier": writer.add_residual_scale,
        "logits_scaling": writer.add_logit_scale,
    }
    for key, set_value in setters.items():
        set_value(config[key])


def describe_tokenizer(writer, config, tokenizer):
    texts = [""] * config["vocab_size"]
    types = [gguf.TokenType.NORMAL] * config["vocab_size"]
    for text, number in tokenizer["model"]["vocab"].items():
        texts[number] = text
    for token in tokenizer["added_tokens"]:
        texts[token["id"]] = token["content"]
        types[token["id"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")  # llama.cpp's name for the pattern by which this tokenizer splits words.
    writer.add_token_list(texts)
    writer.add_token_types(types)
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_add_bos_token(False)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def read_weights(path):
    weights = {}
    for name, tensor in safetensors.deserialize(path.read_bytes()):
        raw = numpy.frombuffer(tensor["data"], numpy.uint8)
        values = gguf.dequantize(raw, gguf.GGMLQuantizationType.BF16)
        weights[name.removeprefix("model.").removesuffix(".weight")] = values.reshape(tensor["shape"])
    return weights


def pair_rotary_rows(matrix, head_size):
    """The original rotates a head's row i with its row i + head_size / 2. llama.cpp wants the two side by side."""
    half = head_size // 2
    order = []
    for head_start in range(0, len(matrix), head_size):
        for row in range(head_start, head_start + half):
            order += [row, row + half]
    return matrix[order]


def rename_weights(weights, config):
    """The weights, under llama.cpp's names and in its layout."""
    head_size = config["hidden_size"] // config["num_attention_heads"]
    yield "token_embd", weights["embed_tokens"]
    yield "output_norm", weights["norm"]
    for number in range(config["num_hidden_layers"]):
        layer, block = f"layers.{number}", f"blk.{number}"
        gate_and_up = weights[f"{layer}.shared_mlp.input_linear"]
        yield f"{block}.attn_norm", weights[f"{layer}.input_layernorm"]
        yield f"{block}.attn_q", pair_rotary_rows(weights[f"{layer}.self_attn.q_proj"], head_size)
        yield f"{block}.attn_k", pair_rotary_rows(weights[f"{layer}.self_attn.k_proj"], head_size)
        yield f"{block}.attn_v", weights[f"{layer}.self_attn.v_proj"]
        yield f"{block}.attn_output", weights[f"{layer}.self_attn.o_proj"]
        yield f"{block}.ffn_norm", weights[f"{layer}.post_attention_layernorm"]
        yield f"{block}.ffn_gate", gate_and_up[: config["shared_intermediate_size"]]
        yield f"{block}.ffn_up", gate_and_up[config["shared_intermediate_size"] :]
        yield f"{block}.ffn_down", weights[f"{layer}.shared_mlp.output_linear"]


def convert_model(output_path, config_file, tokenizer_file, template_file, weights_file):
    config = json.loads(config_file.read_bytes())
    writer = gguf.GGUFWriter(output_path, "granite")
    describe_network(writer, config)
    describe_tokenizer(writer, config, json.loads(tokenizer_file.read_bytes()))
    writer.add_chat_template(template_file.read_text(encoding="utf-8"))
    for name, values in rename_weights(read_weights(weights_file), config):
        if values.ndim == 1:
            writer.add_tensor(f"{name}.weight", values)
        else:
            writer.add_tensor(f"{name}.weight", gguf.quantize(values, Q8_0), raw_dtype=Q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def fetch_model(output_path):
    try:
        ready_made = download_file(*PREBUILT_GGUF)
    except OSError:
        print(f"{PREBUILT_GGUF[0]} could not be downloaded. Trying {WEIGHTS}, to convert it.")
    else:
        shutil.copyfile(ready_made, output_path)
        return

    names = ("config.json", "tokenizer.json", "chat_template.jinja", "model.safetensors")
    try:
        files = [download_file(WEIGHTS, name) for name in names]
    except OSError as error:
        print(f"{WEIGHTS} could not be downloaded: {error}")
        sys.exit(UNAVAILABLE_EXIT_STATUS)
    convert_model(output_path, *files)


if __name__ == "__main__":
    if len(sys.argv) != 2 or not sys.argv[1].endswith(".gguf"):
        sys.exit(__doc__)
    # An interrupted run must not leave half a model under the real name.
    unfinished = Path(sys.argv[1] + ".part")
    fetch_model(unfinished)
    unfinished.replace(sys.argv[1])
