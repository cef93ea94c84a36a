"""Synthetic texts and images with a known rule behind the label, and Hugging Face models small enough to make here."""

import numpy as np
import pandas as pd
from PIL import Image

FILLER = "the parcel came on monday and we opened it at home with my sister before dinner last week".split()  # noqa: SIM905
TELLING = {"good": ["superb", "lovely", "отлично", "好"], "bad": ["awful", "broken", "ужасно", "差"]}


def reviews(rows=300, seed=0):
    """Each text has two words that tell its `mood`. `stars` follows the mood and the `price`."""
    rng = np.random.default_rng(seed)
    mood, price = rng.choice(list(TELLING), rows), rng.uniform(5, 50, rows).round(2)
    texts = [" ".join(rng.permutation([*rng.choice(FILLER, 9), *rng.choice(TELLING[own], 2)])) for own in mood]
    stars = (2 + 2 * (mood == "good") + price / 25 + rng.normal(0, 0.1, rows)).round(2)
    return pd.DataFrame({"review": texts, "price": price, "mood": mood, "stars": stars})


def patch(label, rng, side=16):
    """Noise, with a bright square at the top left or the bottom right."""
    pixels, at = (
        rng.integers(0, 120, (side, side), np.uint8),
        slice(side // 3) if label == "top" else slice(-side // 3, None),
    )
    pixels[at, at] += 130
    return Image.fromarray(pixels)


def class_folders(root, each=60, seed=0, side=16):
    rng = np.random.default_rng(seed)
    for label in ("top", "bottom"):
        (root / label).mkdir(parents=True)
        for number in range(each):
            patch(label, rng, side).save(root / label / f"scan{seed}-{label[0]}{number:03}.png")
    return root


def tiny_backbone(folder):
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "mlp_ratio": 1, "patch_size": 7}
    Dinov2Model(Dinov2Config(image_size=21, initializer_range=0.3, **sizes)).save_pretrained(folder)
    return folder


def tiny_embeddings(folder):
    """Good words point one way, and bad ones the other."""
    from safetensors.numpy import save_file
    from tokenizers import Tokenizer, models

    words = ["[UNK]", *TELLING["good"], *TELLING["bad"], *dict.fromkeys(FILLER)]
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, "[UNK]"))
    tokenizer.add_special_tokens(["[UNK]"])
    table = np.random.default_rng(0).normal(0, 0.1, (len(words), 6)).astype(np.float32)
    table[1:9, 0] += np.repeat([2, -2], 4)
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    save_file({"embeddings": table}, folder / "model.safetensors")
    return folder
