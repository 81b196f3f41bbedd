"""One config on many cores. Only `driver`, `actors` and `connect` know of Ray.

    senders -> shards (fold, or project) -> numbered shipments -> merger (windows, results, outputs)

Shards and merger are each the ordinary server, around a deterministic pipeline of their own.
"""
