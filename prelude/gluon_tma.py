"""`gl.nvidia.hopper.tma`: copies of whole blocks between global and shared memory."""

from . import blocks, core, gluon_ir
from .gluon_layouts import NVMMASharedLayout


class tensor_descriptor_type:
    block_type: object
    layout: object


class tensor_descriptor:
    """One that the kernel makes has its `map`. For an argument the host encodes one, wherever it is used."""

    base: object
    shape: tuple
    strides: tuple
    block_shape: tuple
    layout: object
    pads_with_nan: bool
    map: object = None

    @property
    def dtype(self):
        return self.base.dtype.element_ty

    @property
    def block_type(self):
        return core.block_type(self.dtype, self.block_shape)

    @property
    def nbytes_per_cta(self):
        return self.block_type.nbytes >> len([basis for basis in self.layout.cga_layout if any(basis)])

    @property
    def type(self):
        return tensor_descriptor_type(self.block_type, self.layout)


def _map_of(desc):
    assert isinstance(desc, tensor_descriptor), "TMA takes a tensor descriptor that has a layout"
    assert isinstance(desc.layout, NVMMASharedLayout), f"TMA needs an NVMMASharedLayout, not {desc.layout}"
    if desc.map is not None:
        return desc.map
    return gluon_ir.tensor_map(
        desc.dtype, desc.block_shape, desc.layout, desc.base, desc.shape, desc.strides, desc.pads_with_nan
    )


def make_tensor_descriptor(base, shape, strides, block_shape, layout, padding_option="zero"):
    plain = blocks.make_tensor_descriptor(base, shape, strides, block_shape, padding_option)
    fields = base, plain.shape, plain.strides, plain.block_shape, layout, padding_option == "nan"
    return tensor_descriptor(*fields, _map_of(tensor_descriptor(*fields)))


def async_copy_global_to_shared(tensor_desc, coord, barrier, result, pred=True, multicast=False):
    tensor_map = _map_of(tensor_desc)
    if tensor_desc.nbytes_per_cta * gluon_ir.num_ctas() != tensor_desc.block_type.nbytes:
        raise NotImplementedError(
            "tilec has no TMA load that gives several CTAs the same data, as multicast does"
        )
    gluon_ir.load_block(tensor_map, coord, result, barrier, pred)


def async_copy_shared_to_global(tensor_desc, coord, src):
    gluon_ir.store_block(_map_of(tensor_desc), coord, src)


async_load = async_copy_global_to_shared  # their later names
async_store = async_copy_shared_to_global


def store_wait(pendings):
    gluon_ir.wait("bulk_stores", pendings)
