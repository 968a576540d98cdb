"""Named tuples of arrays that kernels receive by reference.

Numba passes a tuple by value, with at least seven scalar arguments for each array, and copies all of it to read one
field. For a `WorkingSet`, that code would be most of what LLVM has to compile.
"""

from typing import Any

from numba import typeof, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)
from numba.np.arrayobj import populate_array


class TupleReference(types.Type):
    """The Numba type of a pointer to a read-only `tuple_type` on the stack. A kernel must not return one."""

    def __init__(self, tuple_type: Any) -> None:
        self.tuple_type = tuple_type
        super().__init__(f"&{tuple_type}")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        """The part of a symbol name that stands for this type. Numba makes each symbol unique with a counter."""
        return self.tuple_type.instance_class.__name__, ()


def pass_by_reference[TupleClass: type](tuple_class: TupleClass) -> TupleClass:
    """Make Numba type each instance of the named tuple `tuple_class` as a `TupleReference`, and return the class."""

    @typeof_impl.register(tuple_class)
    def get_reference_type(value: Any, context: Any) -> TupleReference:
        return TupleReference(types.BaseTuple.from_types([typeof(field) for field in value], tuple_class))

    return tuple_class


@register_model(TupleReference)
class _TupleReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference_type: TupleReference) -> None:
        super().__init__(manager, reference_type, manager[reference_type.tuple_type].get_value_type().as_pointer())

    def from_argument(self, builder: Any, value: Any) -> Any:
        """Declare that no store changes the tuple behind the argument `value`, so that loops load each field once.

        `builder` is unused.
        """
        value.add_attribute("noalias")
        value.attributes.dereferenceable = cpu_target.target_context.get_abi_sizeof(value.type.pointee)
        return value


@unbox(TupleReference)
def _unbox_reference(reference_type: TupleReference, value: Any, unboxer: Any) -> Any:
    """Copy the tuple `value` to the stack. Its arrays are borrowed from the caller, without reference counts.

    `reference_type` is its type, and `unboxer` holds Numba's context and IR builder.
    """
    builder = unboxer.builder
    python_api = unboxer.context.subtarget(enable_nrt=False).get_python_api(builder)
    pointer = cgutils.alloca_once(builder, unboxer.context.get_value_type(reference_type.tuple_type))
    for position, field_type in enumerate(reference_type.tuple_type):
        field = python_api.tuple_getitem(value, position)
        target = cgutils.gep_inbounds(builder, pointer, 0, position)
        if isinstance(field_type, types.Array):
            python_api.numba_array_adaptor(field, builder.bitcast(target, python_api.voidptr))
        else:
            builder.store(unboxer.unbox(field_type, field).value, target)
    return NativeValue(pointer)  # the dispatcher has checked the types, so nothing can fail


@infer_getattr
class _FieldTemplate(AttributeTemplate):
    key = TupleReference

    def generic_resolve(self, reference_type: TupleReference, name: str) -> Any:  # type: ignore[override]
        """Return the type of the field `name` of `reference_type`."""
        return self.context.resolve_getattr(reference_type.tuple_type, name)


@lower_getattr_generic(TupleReference)
def _load_field(context: Any, builder: Any, reference_type: TupleReference, pointer: Any, name: str) -> Any:
    """Emit with `builder` a load of the field `name` from `pointer`, of `reference_type`. `context` is unused."""
    return builder.load(cgutils.gep_inbounds(builder, pointer, 0, reference_type.tuple_type.fields.index(name)))


def _define_index_fields(typing_context: Any, batch_type: TupleReference, index_type: Any) -> Any:
    """Define the intrinsic that indexes the first axis of every C-contiguous array in a tuple of `batch_type`.

    Numba's `intrinsic` passes `typing_context` and `index_type`, which are unused.
    """
    batch_tuple = batch_type.tuple_type
    view_types = [array_type.copy(ndim=array_type.ndim - 1) for array_type in batch_tuple]
    view_tuple = types.BaseTuple.from_types(view_types, batch_tuple.instance_class)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        batch, index = arguments
        views = cgutils.alloca_once(builder, context.get_value_type(view_tuple))
        for position, (array_type, view_type) in enumerate(zip(batch_tuple, view_types, strict=True)):
            array = context.make_helper(builder, array_type, ref=cgutils.gep_inbounds(builder, batch, 0, position))
            view = context.make_helper(builder, view_type, ref=cgutils.gep_inbounds(builder, views, 0, position))
            _, *shape = cgutils.unpack_tuple(builder, array.shape)
            first_stride, *strides = cgutils.unpack_tuple(builder, array.strides)
            data = cgutils.pointer_add(builder, array.data, builder.mul(index, first_stride))
            populate_array(view, data, shape, strides, array.itemsize, meminfo=None)
        return views

    return TupleReference(view_tuple)(batch_type, types.intp), generate_code


index_fields: Any = intrinsic(_define_index_fields)
