"""Small networks of random weights from families that only PyTorch can run."""

import tokenizers
import torch
import transformers

SIZES = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2}
VIT = SIZES | {"intermediate_size": 32, "image_size": 32, "patch_size": 8}
WORDS = ["<pad>", "<unk>", "<start>", "<end>", "red", "sea", "coat", "animal", "sofa", "car"]
TEXT = SIZES | {"intermediate_size": 32, "vocab_size": len(WORDS), "max_position_embeddings": 8}
CONFIGS = {
    "dinov2_with_registers": SIZES | {"image_size": 70, "patch_size": 14},
    "vit": VIT,
    "vit_mae": VIT,
    "resnet": {"embedding_size": 8, "hidden_sizes": [8, 8, 8, 24], "depths": [1, 1, 1, 1]},
    "clip": {
        "vision_config": VIT,
        "text_config": TEXT | {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3},
        "projection_dim": 16,
    },
}


def write_network(family, parent, **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **CONFIGS[family])
    transformers.AutoModel.from_config(config).save_pretrained(parent / family, **options)
    if family == "clip":
        model = tokenizers.models.WordLevel({w: n for n, w in enumerate(WORDS)}, "<unk>")
        words = tokenizers.Tokenizer(model)
        words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        words.post_processor = tokenizers.processors.TemplateProcessing(
            "<start> $A <end>", special_tokens=[("<start>", 2), ("<end>", 3)]
        )
        transformers.PreTrainedTokenizerFast(
            tokenizer_object=words, pad_token="<pad>", unk_token="<unk>"
        ).save_pretrained(parent / family)
    return parent / family
