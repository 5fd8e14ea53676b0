"""Tool search by meaning as well as by words, with a small embedding model that runs on the CPU.

It needs `pip install huggingface_hub numpy onnxruntime "tokenizers>=1"`, and downloads a 90 MB model on first use.
"""

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation

from harness import Session, Tool, WordRanker
from harness.testing import Call, Simulator

MODEL = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers/all-MiniLM-L6-v2, in ONNX form.
MAX_TOKENS = 256


class MiniLM:
    """Turns a text into a vector of length 1. Semantically similar texts have a high cosine similarity."""

    def __init__(self):
        tokenizer = Tokenizer.from_pretrained(MODEL)
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=MAX_TOKENS)
        self.tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The texts are short, so more threads would mostly wait.
        self.model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)

    def __call__(self, text):
        ids = np.array([self.tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        token_vectors = self.model.run(None, inputs)[0][0]
        mean = token_vectors.mean(axis=0)
        return mean / np.linalg.norm(mean)


class FusedRanker:
    """Ranks by embedding similarity, plus a bonus of up to `word_weight` for sharing words with the query."""

    def __init__(self, embed, word_weight=0.15):
        self.embed = embed
        self.word_weight = word_weight
        self.words = WordRanker()
        self.index = ((), [])

    def __call__(self, query, tools):
        if not tools:
            return []
        indexed, vectors = self.index
        if tools is not indexed:  # The session passes the same tuple until the pool changes.
            vectors = np.array([self.embed(f"{tool.name}: {tool.description}") for tool in tools])
            self.index = (tools, vectors)

        likeness = vectors @ self.embed(query)
        scores = {tool.name: score for tool, score in zip(tools, likeness.tolist(), strict=True)}
        word_scores = self.words.scores(query, tools)
        best = max(word_scores.values(), default=1)
        for name, score in word_scores.items():
            scores[name] += self.word_weight * score / best
        return sorted(scores, key=scores.get, reverse=True)


def main():
    pool = [Tool(f"report_{n}", f"Build report number {n}.", handler=lambda: "Built.") for n in range(50)]
    pool.append(Tool("get_weather", "Today's forecast.", handler=lambda: "Wet."))
    ranker = FusedRanker(MiniLM())
    with Simulator() as sim, Session("claude-opus-5", findable=pool, ranker=ranker, **sim.connection) as session:
        # The query shares no word with the tool that it needs.
        sim.script(Call("search_tools", {"query": "will it rain"}), Call("get_weather"), "Take an umbrella.")
        print(session.run("Do I need an umbrella?"), "get_weather" in session.offered)


if __name__ == "__main__":
    main()

# Prints:
# Take an umbrella. True
