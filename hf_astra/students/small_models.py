"""The papers' students that are not fine-tuned transformers. `AutoModel` loads them once hf_astra is imported."""

from typing import Any

import torch
from torch import nn
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel
from transformers import initialization as init
from transformers.modeling_outputs import SequenceClassifierOutput


class FeatureConfig(PreTrainedConfig):
    """Configures a `FeatureModel`.

    Args:
        input_size: The number of features.
        hidden_sizes: The widths of the hidden layers. None at all gives logistic regression.
        source: Where features come from: "features" (columns), "bag_of_words" or "frozen" (an encoder's embeddings).
        categories: For "features", each column's categories, or None for a column of numbers or vectors.
        encoder: For "frozen", the encoder's config as a dict.
    """

    model_type = "astra_features"

    input_size: int = 1
    hidden_sizes: list[int] | None = None
    dropout: float = 0.3
    source: str = "features"
    categories: dict[str, list[str] | None] | None = None
    encoder: dict[str, Any] | None = None


class FeatureModel(PreTrainedModel):
    """An MLP or logistic regression on standardized features. A frozen encoder is stored with it."""

    config_class = FeatureConfig
    main_input_name = "features"

    def __init__(self, config: FeatureConfig) -> None:
        super().__init__(config)
        self.register_buffer("shift", torch.zeros(config.input_size))
        self.register_buffer("scale", torch.ones(config.input_size))
        widths = [config.input_size, *(config.hidden_sizes or [])]
        self.hidden = nn.ModuleList(nn.Linear(a, b) for a, b in zip(widths, widths[1:], strict=False))
        self.dropout = nn.Dropout(config.dropout)
        self.classifier = nn.Linear(widths[-1], config.num_labels)
        if config.encoder:
            self.encoder = AutoModel.from_config(AutoConfig.for_model(**config.encoder))
        self.post_init()

    def forward(self, features: torch.Tensor) -> SequenceClassifierOutput:
        state = (features - self.shift) / self.scale  # (batch, width) or (batch, words, width)
        for layer in self.hidden:
            state = self.dropout(layer(state).relu())
        return SequenceClassifierOutput(logits=self.classifier(state))


class BiLSTMConfig(PreTrainedConfig):
    """Configures a `BiLSTMModel`. With `per_token` it tags words; otherwise it classifies the row."""

    model_type = "astra_bilstm"

    vocab_size: int = 2
    embedding_size: int = 100
    hidden_size: int = 128
    dropout: float = 0.3
    per_token: bool = False


class BiLSTMModel(PreTrainedModel):
    """WALNUT's small student: word vectors, one bidirectional LSTM layer and a linear head."""

    config_class = BiLSTMConfig

    def __init__(self, config: BiLSTMConfig) -> None:
        super().__init__(config)
        self.embeddings = nn.Embedding(config.vocab_size, config.embedding_size)
        self.lstm = nn.LSTM(config.embedding_size, config.hidden_size, batch_first=True, bidirectional=True)
        self.dropout = nn.Dropout(config.dropout)
        self.classifier = nn.Linear(2 * config.hidden_size, config.num_labels)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        for weight in module.parameters(recurse=False):
            init.normal_(weight, std=0.3 if module is self.embeddings else 0.05)

    def get_input_embeddings(self) -> nn.Module:
        return self.embeddings

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> SequenceClassifierOutput:
        vectors = self.dropout(self.embeddings(input_ids))
        lengths = attention_mask.sum(1).cpu()
        packed = nn.utils.rnn.pack_padded_sequence(vectors, lengths, batch_first=True, enforce_sorted=False)
        # (batch, length, 2 * hidden). An LSTM's outputs lie above -1, so that padding never wins the pooling.
        states, _ = nn.utils.rnn.pad_packed_sequence(self.lstm(packed)[0], True, -1.0, input_ids.shape[1])
        pooled = states if self.config.per_token else states.amax(1)
        return SequenceClassifierOutput(logits=self.classifier(self.dropout(pooled)))


for _model in (FeatureModel, BiLSTMModel):
    AutoConfig.register(_model.config_class.model_type, _model.config_class, exist_ok=True)
    AutoModel.register(_model.config_class, _model, exist_ok=True)
