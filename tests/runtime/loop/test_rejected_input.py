"""The next prompt replaces input that the vendor rejected, and no other input."""

import pytest
from support import GPT, LONG_SYSTEM_PROMPT, OPUS, PNG, every_adapter, get_last_prompt

from harness import ProviderError, RequestError
from harness.testing import Call, Fault


@every_adapter
@pytest.mark.parametrize("image_source", ["prompt", "result"])
def test_rejected_input_does_not_block_the_session(create_session, sim, stub_tools, model, image_source):
    session = create_session(model, tools=[stub_tools.create_tool("shot", lambda: PNG)])
    sim.script(*[Call("shot")] * (image_source == "result"))
    sim.respond = lambda prompt: Fault(400, "Could not process image") if PNG.data in str(prompt.body) else "Fine."
    for prompt in (["Look.", PNG] if image_source == "prompt" else "Look.", None):
        with pytest.raises(RequestError, match="A new prompt replaces the rejected input"):
            session.run(prompt)
    assert session.run("Never mind.").text == "Fine."
    assert PNG.data in session.dumps()


def test_an_unrelated_400_keeps_a_prompt_with_an_image(create_session, sim):
    session = create_session(OPUS)
    sim.script(Fault(400, "Your credit balance is too low."))
    with pytest.raises(RequestError):
        session.run(["Look.", PNG])
    session.run("Go on.")
    assert PNG.data in str(get_last_prompt(sim).body)


def test_only_the_rejected_input_is_dropped(create_session, sim):
    session = create_session(OPUS, max_retries=0)
    sim.script(Fault(500), Fault(400, "Could not process image"))
    for prompt in ("First.", ["Second.", PNG]):
        with pytest.raises(ProviderError):
            session.run(prompt)
    session.run("Third.")
    assert get_last_prompt(sim).last_user_text == "First.\nThird."


def test_only_the_oversized_prompt_is_dropped(create_session, sim):
    session = create_session(OPUS, max_retries=0)
    sim.script(Fault(500), Fault(400, "prompt is too long: 2000000 tokens > 1000000 maximum"))
    for prompt in (LONG_SYSTEM_PROMPT, "Small."):
        with pytest.raises(ProviderError):
            session.run(prompt)
    session.run("Last.")
    assert get_last_prompt(sim).last_user_text == "Small.\nLast."


@pytest.mark.parametrize("message", ["Retry immediately.", "Unknown parameter: search_context_size."])
def test_an_error_with_a_similar_message_drops_no_input(create_session, sim, message):
    session = create_session(GPT, auto_compact=True)
    sim.script(Fault(400, message))
    with pytest.raises(ProviderError):
        session.run(["Look.", PNG])
    session.run("Go on.")
    assert len(sim.exchanges) == 2
    assert PNG.data in str(get_last_prompt(sim).body)


def test_a_message_added_while_rejected_input_is_resent_is_kept(create_session, sim):
    session = create_session(OPUS)
    sim.script(Fault(400, "prompt is too long: 300000 tokens > 200000 maximum"))
    with pytest.raises(ProviderError):
        session.run("First.")
    sim.script(lambda prompt: session.say("Steer.") or "One.", "Two.")
    session.run()
    assert [message.text for message in session.messages] == ["First.", "One.", "Steer.", "Two."]
    assert get_last_prompt(sim).last_user_text == "Steer."
