"""A tiny chat model with random weights, built offline. Constrained decoding makes its moves legal."""

from pathlib import Path

from parlour_games.engine.game import DEFAULT_SEAT_NAMES
from parlour_games.registry import GAMES

CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def write_tiny_model(output_directory, seed=0, **config_overrides):
    """Write the model and its tokenizer to `output_directory`, and return its path as a string."""
    import torch
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    avalon = GAMES["avalon"]
    reply = '{"suspects": ["Bob", "Dave"], "intent": "reject", "move": "approve", "message": "Yes."}'
    corpus = [
        avalon.rules_text(5, avalon.setup(5).options),
        *[reply, " ".join(DEFAULT_SEAT_NAMES), "\n".join(DEFAULT_SEAT_NAMES)] * 5,
    ]
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer, bpe.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=640,
        special_tokens=["<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    bpe.train_from_iterator(corpus, trainer)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=bpe, eos_token="<|im_end|>", pad_token="<|im_end|>", chat_template=CHAT_TEMPLATE
    )
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=8192,
        initializer_range=0.2,  # Large enough for outputs to depend on the prompt.
        bos_token_id=0,
        eos_token_id=1,
        pad_token_id=1,
        **config_overrides,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        LlamaForCausalLM(config).save_pretrained(output_directory)
    tokenizer.save_pretrained(output_directory)
    return str(Path(output_directory))
