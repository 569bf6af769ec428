"""An inference engine for transformers models: scheduler, prefix KV cache, packed attention and sampling.

It works on token ids, and imports no game and no prompt code.
"""
