"""Checkpoints with random weights, in the layouts that DNABERT and iDNA-ABF were published in."""

import json
from itertools import product

import torch

TINY = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2, "intermediate_size": 64}
FULL = {"hidden_size": 768, "num_attention_heads": 12, "num_hidden_layers": 12, "intermediate_size": 3072}


def tokens(k):
    return ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *map("".join, product("ATCG", repeat=k))]


def bert_config(k, **sizes):
    fixed = {"architectures": ["BertForMaskedLM"], "hidden_act": "gelu", "max_position_embeddings": 512}
    return fixed | {"type_vocab_size": 2, "vocab_size": 5 + 4**k} | TINY | sizes


def bert_tensors(config, seed=0):
    """What `transformers.BertModel` holds, made without importing it. Biases and norms are random too."""
    generator = torch.Generator().manual_seed(seed)
    width, inner, tensors = config["hidden_size"], config["intermediate_size"], {}

    def draw(spread, *shape):
        return torch.empty(shape).uniform_(-spread, spread, generator=generator)

    def linear(name, outputs, inputs):
        tensors.update(
            {f"{name}.weight": draw(1.5 * inputs**-0.5, outputs, inputs), f"{name}.bias": draw(0.1, outputs)}
        )

    def norm(name):
        tensors.update({f"{name}.LayerNorm.weight": 1 + draw(0.2, width), f"{name}.LayerNorm.bias": draw(0.1, width)})

    tables = {"word": config["vocab_size"], "position": config["max_position_embeddings"], "token_type": 2}
    for table, rows in tables.items():
        tensors[f"embeddings.{table}_embeddings.weight"] = draw(0.2 if table == "word" else 0.05, rows, width)
    norm("embeddings")
    for layer in (f"encoder.layer.{index}" for index in range(config["num_hidden_layers"])):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            linear(f"{layer}.attention.{part}", width, width)
        linear(f"{layer}.intermediate.dense", inner, width)
        linear(f"{layer}.output.dense", width, inner)
        norm(f"{layer}.attention.output")
        norm(f"{layer}.output")
    linear("pooler.dense", width, width)
    return tensors


def save_dnabert(folder, k, **sizes):
    """A folder as the hub serves it. Keywords replace fields of the configuration, as in `**FULL`."""
    folder.mkdir(parents=True)
    config = bert_config(k, **sizes)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.txt").write_text("\n".join(tokens(k)))
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": True, "max_len": 512}))
    tensors = {f"bert.{name}": tensor for name, tensor in bert_tensors(config, seed=k).items()}
    tensors["cls.predictions.bias"] = torch.zeros(config["vocab_size"])
    # Files of 2020 are in the format that torch used before zip archives.
    torch.save(tensors, folder / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    return folder


def abf_config(k):
    return bert_config(k, hidden_size=128)


def save_abf_checkpoint(path, kmers=(3, 6), without=()):
    """The state dict of the authors' fusion, less the tensors named in `without`."""
    generator = torch.Generator().manual_seed(0)
    shapes = {"Ws": (1, 128), "Wh": (1, 128), "classification.0.weight": (20, 128), "classification.0.bias": (20,)}
    shapes |= {"classification.3.weight": (2, 20), "classification.3.bias": (2,)}
    tensors = {
        name: torch.randn(shape, generator=generator) * (1 if name[0] == "W" else 0.25)
        for name, shape in shapes.items()
    }
    for tower, k in zip(("bertone", "berttwo"), kmers, strict=True):
        tensors |= {f"{tower}.bert.{name}": tensor for name, tensor in bert_tensors(abf_config(k), seed=k).items()}
        tensors[f"{tower}.bert.embeddings.position_ids"] = torch.arange(512)[None]
    torch.save({name: tensor for name, tensor in tensors.items() if name not in without}, path)
    return path
