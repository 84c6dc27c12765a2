"""The tables of a .hlpipe file, as Halide 19 and 21 lay them out, and the records that hold them.

A field is `name:type`, and fields take slots in order. A union takes two: its tag, then its table.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

FORMAT_VERSION = "18.0.1"
HALIDE_VERSION = "21.0.0"
SHAPE_FIELDS: tuple[Literal["min", "extent", "stride"], ...] = ("min", "extent", "stride")

_BINARY = "Add Sub Mul Div Mod Min Max EQ NE LT LE GT GE And Or"

_FIELDS = {
    "Pipeline": """funcs:[Func] output_names:[str] requirements:[Stmt] func_names_in_order:[str]
        parameters:[Parameter] external_parameters:[ExternalParameter] buffers:[Buffer]
        halide_version:str serialization_version:str""",
    "Type": "code:TypeCode bits:u8 lanes:i32",
    "Func": """name:str origin_name:str output_types:[Type] required_types:[Type] required_dims:i32
        args:[str] func_schedule:FuncSchedule init_def:Definition updates:[Definition]
        debug_file:str output_buffers_names:[str] extern_arguments:[ExternFuncArgument]
        extern_function_name:str extern_mangling:NameMangling extern_function_device_api:DeviceAPI
        extern_proxy_expr:Expr trace_loads:bool trace_stores:bool trace_realizations:bool
        trace_tags:[str] no_profiling:bool frozen:bool""",
    "Definition": """is_init:bool predicate:Expr values:[Expr] args:[Expr]
        stage_schedule:StageSchedule specializations:[Specialization] source_location:str""",
    "Specialization": "condition:Expr definition:Definition failure_message:str",
    "ReductionDomain": "defined:bool domain:[ReductionVariable] predicate:Expr frozen:bool",
    "ReductionVariable": "var:str min:Expr extent:Expr",
    "ExternFuncArgument": """arg_type:ExternArgType func_index:i32 buffer_name:str expr:Expr
        image_param_name:str""",
    "Parameter": """defined:bool is_buffer:bool type:Type dimensions:i32 name:str host_alignment:i32
        buffer_constraints:[BufferConstraint] memory_type:MemoryType""",
    "BufferConstraint": "min:Expr extent:Expr stride:Expr min_estimate:Expr extent_estimate:Expr",
    "ExternalParameter": "is_buffer:bool type:Type dimensions:i32 name:str",
    "Buffer": "defined:bool name:str type:Type dimensions:i32 dims:[BufferDimension] data:bytes",
    "BufferDimension": "min:i32 extent:i32 stride:i32",
    # Schedules.
    "FuncSchedule": """store_level:LoopLevel compute_level:LoopLevel hoist_storage_level:LoopLevel
        storage_dims:[StorageDim] bounds:[Bound] estimates:[Bound] wrappers:[WrapperRef]
        memory_type:MemoryType memoized:bool is_async:bool ring_buffer:Expr
        memoize_eviction_key:Expr""",
    "LoopLevel": "func_name:str stage_index:i32 var_name:str is_rvar:bool locked:bool",
    "StorageDim": "var:str alignment:Expr bound:Expr fold_factor:Expr fold_forward:bool",
    "Bound": "var:str min:Expr extent:Expr modulus:Expr remainder:Expr",
    "WrapperRef": "func_name:str func_index:i32",
    "StageSchedule": """rvars:[ReductionVariable] splits:[Split] dims:[Dim]
        prefetches:[PrefetchDirective] fuse_level:FuseLoopLevel fused_pairs:[FusedPair] touched:bool
        allow_race_conditions:bool atomic:bool override_atomic_associativity_test:bool""",
    "Split": """old_var:str outer:str inner:str factor:Expr exact:bool tail:TailStrategy
        split_type:SplitType""",
    "Dim": """var:str for_type:ForType device_api:DeviceAPI dim_type:DimType
        partition_policy:Partition""",
    "PrefetchDirective": """name:str at:str along:str offset:Expr strategy:PrefetchBoundStrategy
        param_name:str""",
    "FuseLoopLevel": """fuse_level:LoopLevel align_dimension_names:[str]
        align_strategies:[LoopAlignStrategy]""",
    "FusedPair": "func_1:str func_2:str stage_1:i32 stage_2:i32 var_name:str",
    # Expressions and statements.
    "IntImm": "value:i64 type:Type",
    "UIntImm": "value:u64 type:Type",
    "FloatImm": "value:f64 type:Type",
    "StringImm": "value:str",
    "Cast": "value:Expr type:Type",
    "Reinterpret": "value:Expr type:Type",
    **dict.fromkeys(_BINARY.split(), "a:Expr b:Expr"),
    "Not": "a:Expr",
    "Select": "condition:Expr true_value:Expr false_value:Expr",
    "Let": "name:str value:Expr body:Expr",
    "Call": """name:str args:[Expr] call_type:CallType func_index:i32 value_index:i32 image_name:str
        param_name:str type:Type""",
    "Variable": "name:str type:Type param_name:str image_name:str reduction_domain:ReductionDomain",
    "AssertStmt": "condition:Expr message:Expr",
    "Undefined": "",
}

# Tags count from 1. The members that have no table above exist only after lowering.
_UNIONS = {
    "Expr": f"""IntImm UIntImm FloatImm StringImm Cast Reinterpret {_BINARY} Not Select Load Ramp
        Broadcast Let Call Variable Shuffle VectorReduce Undefined""",
    "Stmt": """LetStmt AssertStmt ProducerConsumer For Store Provide Allocate Free Realize Block
        IfThenElse Evaluate Prefetch Acquire Fork Atomic HoistedStorage Undefined""",
}

# Each takes one byte, and counts from 0.
_ENUMS = {
    "TypeCode": "Int UInt Float Handle BFloat",
    "CallType": "Image Extern ExternCPlusPlus PureExtern Halide Intrinsic PureIntrinsic",
    "ForType": "Serial Parallel Vectorized Unrolled Extern GPUBlock GPUThread GPULane",
    "DimType": "PureVar PureRVar ImpureRVar",
    "SplitType": "SplitVar RenameVar FuseVars PurifyRVar",
    "TailStrategy": """RoundUp GuardWithIf Predicate PredicateLoads PredicateStores ShiftInwards
        ShiftInwardsAndBlend RoundUpAndBlend Auto""",
    "Partition": "Auto Never Always",
    "DeviceAPI": """None Host Default_GPU CUDA OpenCL Metal Hexagon HexagonDma D3D12Compute Vulkan
        WebGPU""",
    "MemoryType": "Auto Heap Stack Register GPUShared GPUTexture LockedCache VTCM AMXTile",
    "LoopAlignStrategy": "AlignStart AlignEnd NoAlign Auto",
    "PrefetchBoundStrategy": "Clamp GuardWithIf NonFaulting",
    "NameMangling": "Default C CPlusPlus",
    "ExternArgType": "UndefinedArg FuncArg BufferArg ExprArg ImageParamArg",
}

UNIONS = {name: members.split() for name, members in _UNIONS.items()}
ENUMS = {name: members.split() for name, members in _ENUMS.items()}
# What the flatbuffers runtime calls each scalar.
SCALARS = {
    **{"bool": "Bool", "u8": "Uint8", "i32": "Int32", "i64": "Int64", "u64": "Uint64"},
    **{"f64": "Float64", **dict.fromkeys(ENUMS, "Uint8")},
}


class Field(NamedTuple):
    """The slot of a union is that of its table. Its tag is in the one before."""

    name: str
    type: str
    is_vector: bool
    slot: int


def _laid_out(text: str) -> tuple[Field, ...]:
    fields, slot = [], -1
    for name, _, spelled in (word.partition(":") for word in text.split()):
        type_ = spelled.strip("[]")
        slot += 2 if type_ in UNIONS else 1
        fields.append(Field(name, type_, spelled != type_, slot))
    return tuple(fields)


TABLES = {name: _laid_out(text) for name, text in _FIELDS.items()}


class Record:
    """One table, with an attribute for each field.

    A member of an enum is its name, and an undefined Expr is None. A record that is to be written
    may leave out the fields that are empty or zero.
    """

    def __init__(self, table: str, /, **fields: Any) -> None:
        self.table = table
        vars(self).update(fields)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
