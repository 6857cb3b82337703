"""These benchmarks measure how often rewardflip is right, and how fast it is. Run one as `python -m benchmarks.NAME`.

These use simulations whose truth is known. docs/method.md has the main results. Read `coverage` first.

    coverage    how often the 95% intervals contain the true gap
    verdicts    how often a verdict is right or false
    formats     how often a search for the best format claims a winner
    memories    how often a search for the best memory is right, and what it costs
    replay      how often a replay's interval contains the true lift

These measure speed, mostly as ratios within one run. docs/performance.md has the results.

    engine      the local engine, against llama.cpp and transformers
    learning    the local engine as it learns a table's categories
    scaling     the local engine's time and RAM as a run grows
    hosted      the rate of calls to a hosted model, and what prompt caching saves
    stores      a memory's SQLite file, against LangGraph's store
    reports     the commands, the figures and the reports

These support them:

    claims              checks that a report's words agree with its numbers
    loopback            imitates the hosted models' APIs on this machine
    measuring           times and loads local models
    llama_cpp_baseline  runs llama.cpp on our prompts
    gguf_file           converts a checkpoint for llama.cpp
"""
