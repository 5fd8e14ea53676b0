"""One `Client` for each framework. These run in the peers' environments, where `harness` is not installed.

`Client(job, script)` builds an agent whose every tool is `script.handle_call`, and which follows `script.step`.
`run(prompt, history)` takes one turn, leaves `history` as it is, and returns the longer one. It uses the
framework's API for `job.interface`: "blocking", "async", or "streamed", which is async too.
"""
