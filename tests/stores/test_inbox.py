"""The command queue of a conversation."""

from concurrent.futures import ThreadPoolExecutor


def test_concurrent_commands_get_consecutive_numbers_and_one_response(store):
    inbox = store.get_inbox("chat")
    with ThreadPoolExecutor(4) as pool:
        bodies = dict(pool.map(lambda body: (inbox.enqueue_command(body), body), "abcdefgh"))
    assert list(inbox.get_pending_commands().items()) == sorted(bodies.items())
    assert sorted(bodies) == list(range(1, 9))
    inbox.complete_command(1, "first")
    inbox.complete_command(1, "second")
    assert inbox.get_response(1) == "first"
    assert inbox.get_response(2) is None
    assert 1 not in inbox.get_pending_commands()
    del store["chat"]
    assert inbox.get_pending_commands() == {}
