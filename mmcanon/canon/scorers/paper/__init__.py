"""The equivariant ResNets of Schmidt and Stober, from our own layers or from escnn's."""

from ._escnn import EscnnScorer
from ._field_conv import float32_on_cpu
from ._group import GroupResNet, group_body
from ._rotoscale import RotoScaleResNet
from ._steerable import SteerableResNet
