from ..._torch.mlir import ir as ir
from . import nvidia as nvidia
