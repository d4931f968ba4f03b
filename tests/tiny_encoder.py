"""A tiny random encoder in a folder, so that tests of the label model download nothing."""

import string

from coralbot.sandbox.sample import AREAS

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
PROMPT = "the requested label is this request necessary for review yes no"


def write_tiny_encoder(folder, *, with_head=False, layers=1):
    """It knows the generated sample's topics, and spells out other words. Returns the name to pass on."""
    import torch
    from transformers import BertConfig, BertForMaskedLM, BertModel, BertTokenizer

    characters = string.ascii_lowercase + string.digits
    words = [*PROMPT.split(), *AREAS, *(topic for topics in AREAS.values() for topic in topics)]
    tokens = dict.fromkeys(
        [*SPECIAL, *characters, *string.punctuation, *(f"##{c}" for c in characters), *words]
    )
    BertTokenizer(vocab={token: place for place, token in enumerate(tokens)}).save_pretrained(folder)
    config = BertConfig(
        vocab_size=len(tokens),
        hidden_size=16,
        num_hidden_layers=layers,
        num_attention_heads=2,
        intermediate_size=32,
    )
    torch.manual_seed(0)
    (BertForMaskedLM if with_head else BertModel)(config).save_pretrained(folder)
    return str(folder)


def write_tiny_roberta(folder):
    """GraphCodeBERT's architecture, which counts positions and spells words in its own way."""
    import torch
    from transformers import RobertaConfig, RobertaForMaskedLM, RobertaTokenizer

    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "\u0120", *string.ascii_letters, *string.punctuation]
    RobertaTokenizer(vocab={token: place for place, token in enumerate(tokens)}, merges=[]).save_pretrained(
        folder
    )
    config = RobertaConfig(
        vocab_size=len(tokens),
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
    )
    torch.manual_seed(0)
    RobertaForMaskedLM(config).save_pretrained(folder)
    return str(folder)
