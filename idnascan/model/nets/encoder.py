"""One BERT encoder layer, for training and for scanning."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from idnascan.model.nets.architecture import Architecture
from idnascan.model.nets.linear import Linear

NORM_EPSILON = 1e-12
_LEVELS = 2**16


class Dropout(nn.Dropout):
    """On a CPU torch draws 64 random bits for each value, one value at a time. Here they serve four values."""

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.is_cuda or not (self.training and 0 < self.p < 1):
            return super().forward(inputs)
        bits = torch.empty(-(-inputs.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: inputs.numel()].view(inputs.shape)
        is_kept = draws >= int(self.p * _LEVELS) - _LEVELS // 2
        return inputs * is_kept.view(torch.uint8).to(inputs.dtype).div_(1 - self.p)


class GeluLinear(Linear):
    """A linear map and its GELU as one module, so that a faster kernel can replace both."""

    def forward(self, inputs: Tensor) -> Tensor:
        return functional.gelu(super().forward(inputs))


class EncoderLayer(nn.Module):
    """Self-attention and a feed-forward block, each followed by a residual sum and a layer norm."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.heads, self.head_size = shape.heads, shape.head_size
        self.query_key_value = Linear(shape.width, 3 * shape.heads * shape.head_size)
        self.attention_output = Linear(shape.heads * shape.head_size, shape.width)
        self.attention_norm = nn.LayerNorm(shape.width, eps=NORM_EPSILON)
        self.expand = GeluLinear(shape.width, shape.feed_forward)
        self.shrink = Linear(shape.feed_forward, shape.width)
        self.output_norm = nn.LayerNorm(shape.width, eps=NORM_EPSILON)
        self.dropout = Dropout(shape.dropout)

    def forward(self, states: Tensor) -> Tensor:
        """[n, tokens, width] to the same shape."""
        dropout = self.dropout.p if self.training else 0.0
        query, key, value = self.project(states)
        if dropout and not states.is_cuda:  # torch would take the same steps, but in fp32 and with its slow dropout.
            attended = self.dropout(self._weigh(query, key)) @ value
        else:
            attended = functional.scaled_dot_product_attention(query, key, value, dropout_p=dropout)
        return self.finish(states, attended.transpose(1, 2).flatten(2))

    def first_token(self, states: Tensor) -> Tensor:
        """`forward(states)[:, 0]`, without computing any token's key or value.

        With one query, the key projection folds into it (the key bias shifts all logits alike), and the value
        projection can follow the weighted sum.
        """
        query_weight, key_weight, value_weight = self.query_key_value.weight.view(3, self.heads, self.head_size, -1)
        query_bias, _, value_bias = self.query_key_value.bias.view(3, self.heads, self.head_size)
        first = states[:, 0]
        query = (torch.einsum("nw,hdw->nhd", first, query_weight) + query_bias) * self.head_size**-0.5
        folded = torch.einsum("nhd,hdw->nhw", query, key_weight)
        mixed = (folded @ states.transpose(1, 2)).softmax(-1) @ states
        return self.finish(first, (torch.einsum("nhw,hdw->nhd", mixed, value_weight) + value_bias).flatten(1))

    def attention_weights(self, states: Tensor) -> Tensor:
        """[n, heads, querying token, token attended to]."""
        query, key, _ = self.project(states)
        return self._weigh(query, key)

    def project(self, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Queries, keys and values, each [n, heads, tokens, head size]."""
        packed = self.query_key_value(states).unflatten(-1, (3, self.heads, self.head_size))
        query, key, value = packed.permute(2, 0, 3, 1, 4)
        return query, key, value

    def finish(self, states: Tensor, attended: Tensor) -> Tensor:
        """Everything after the attention's weighted sum."""
        states = self.attention_norm(states + self.dropout(self.attention_output(attended)))
        return self.output_norm(states + self.dropout(self.shrink(self.expand(states))))

    def _weigh(self, query: Tensor, key: Tensor) -> Tensor:
        return (query * self.head_size**-0.5 @ key.transpose(-1, -2)).softmax(-1)
