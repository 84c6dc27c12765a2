"""The vm's dispatch loop, and the instructions that steer it."""

from libc.string cimport memchr, memcpy

from pyhalide._fast.runtime cimport Context, Slot

include "vm_machine.pxi"
include "vm_frame.pxi"

cdef enum:
    NO_WORKING_MEMORY = -1  # the site of that failure

# Where a parallel loop is, and the registers of the thread that met it.
cdef struct Fork:
    const Word* pc
    Register* registers


cdef Register* new_frame(
    Context* context, const Header* header, pthread_mutex_t* atomic_lock
) noexcept nogil:
    cdef i64 scalar_bytes = (sizeof(Frame) + header.registers * sizeof(Register) + 63) & ~63
    cdef Frame* frame = <Frame*>context.allocate(context, scalar_bytes + header.vector_bytes, 1)
    if frame == NULL:
        return NULL
    frame[0] = Frame(context, header, atomic_lock, False, 0, WORK_BETWEEN_POLLS)
    cdef Register* r = <Register*>(frame + 1)
    r[0].address = <char*>frame + scalar_bytes
    return r


cdef int execute(const Word* pc, Register* r) noexcept nogil:
    while pc != NULL:
        pc = (<Kernel>pc.kernel)(pc, r)
    if frame_of(r).holds_lock:  # it failed inside an Atomic
        unlock(pc, r)
    return frame_of(r).status


cdef int enter(Context* context, const void* code, const Slot* arguments) noexcept nogil:
    cdef const Header* header = <const Header*>code
    cdef const Word* constants = <const Word*>(header + 1)
    cdef pthread_mutex_t atomic_lock
    cdef Register* r = new_frame(context, header, &atomic_lock)
    if r == NULL:
        return context.fail(context, NO_WORKING_MEMORY, 0, NULL)
    memcpy(r + 1, arguments, header.arguments * sizeof(Register))
    memcpy(r + 1 + header.arguments, constants, header.constants * sizeof(Register))
    pthread_mutex_init(&atomic_lock, NULL)
    cdef int status = execute(constants + header.constants, r)
    pthread_mutex_destroy(&atomic_lock)
    context.release(context, frame_of(r))
    return status


cdef int run_task(
    Context* context, const void* closure, long long first, long long stop
) noexcept nogil:
    cdef const Fork* fork = <const Fork*>closure
    cdef const Frame* parent = frame_of(fork.registers)
    cdef Register* r = new_frame(context, parent.header, parent.atomic_lock)
    if r == NULL:
        return context.fail(context, NO_WORKING_MEMORY, 0, NULL)
    memcpy(r + 1, fork.registers + 1, (parent.header.registers - 1) * sizeof(Register))
    scalar(fork.pc + 1, r).index = first
    scalar(fork.pc + 2, r).index = stop
    cdef int status = execute(fork.pc + 6, r)
    context.release(context, frame_of(r))
    return status


cdef inline const Word* label(const Word* pc, int operand) noexcept nogil:
    return pc + pc[operand].operand.offset


cdef inline const Word* unless_failed(const Word* pc, Register* r, int status) noexcept nogil:
    frame_of(r).status = status
    if status:
        return NULL
    return pc


cdef inline const Word* turn(const Word* pc, int operand, Register* r) noexcept nogil:
    """Goes back to the top of a loop, unless the run is over."""
    cdef const Word* top = label(pc, operand)
    if must_stop_after(pc + operand - top, r):
        return NULL
    return top


cdef const Word* halt(const Word* pc, Register* r) noexcept nogil:
    return NULL


cdef const Word* jump(const Word* pc, Register* r) noexcept nogil:
    """label"""
    return label(pc, 1)


cdef const Word* jump_if(const Word* pc, Register* r) noexcept nogil:
    """condition, label"""
    return label(pc, 2) if (<u8*>scalar(pc + 1, r))[0] else pc + 3


cdef const Word* jump_unless(const Word* pc, Register* r) noexcept nogil:
    """condition, label"""
    return pc + 3 if (<u8*>scalar(pc + 1, r))[0] else label(pc, 2)


cdef const Word* loop(const Word* pc, Register* r) noexcept nogil:
    """counter, first, stop, label after the loop"""
    cdef i64 first = index(pc + 2, r)
    scalar(pc + 1, r).index = first
    return pc + 5 if first < index(pc + 3, r) else label(pc, 4)


cdef const Word* repeat(const Word* pc, Register* r) noexcept nogil:
    """counter, stop, label of the body"""
    cdef i64 counter = index(pc + 1, r) + 1
    scalar(pc + 1, r).index = counter
    return turn(pc, 3, r) if counter < index(pc + 2, r) else pc + 4


cdef inline bint begin_strip(const Word* pc, Register* r, i64 counter) noexcept nogil:
    cdef i64 left = index(pc + 3, r) - counter
    scalar(pc + 1, r).index = counter
    scalar(pc + 2, r).index = min(left, index(pc + 4, r)) * index(pc + 5, r)
    return left > 0


cdef const Word* strip(const Word* pc, Register* r) noexcept nogil:
    """counter, lanes, stop, iterations a strip, lanes an iteration, first, label after the loop"""
    return pc + 8 if begin_strip(pc, r, index(pc + 6, r)) else label(pc, 7)


cdef const Word* next_strip(const Word* pc, Register* r) noexcept nogil:
    """counter, lanes, stop, iterations a strip, lanes an iteration, label of the body"""
    if begin_strip(pc, r, index(pc + 1, r) + index(pc + 4, r)):
        return turn(pc, 6, r)
    return pc + 7


cdef const Word* parallel(const Word* pc, Register* r) noexcept nogil:
    """a task's first, a task's stop, first, stop, label after the task's code"""
    cdef Context* context = frame_of(r).context
    cdef Fork fork = Fork(pc, r)
    cdef int status = 0
    if index(pc + 3, r) < index(pc + 4, r):
        context.loop = pc
        status = context.parallel_for(context, run_task, &fork, index(pc + 3, r), index(pc + 4, r))
    # Its tasks counted their work in frames of their own.
    return unless_failed(label(pc, 5), r, status or context.poll(context))


cdef const Word* lock(const Word* pc, Register* r) noexcept nogil:
    pthread_mutex_lock(frame_of(r).atomic_lock)
    frame_of(r).holds_lock = True
    return pc + 1


cdef const Word* unlock(const Word* pc, Register* r) noexcept nogil:
    frame_of(r).holds_lock = False
    pthread_mutex_unlock(frame_of(r).atomic_lock)
    return pc + 1


cdef const Word* allocate(const Word* pc, Register* r) noexcept nogil:
    """result, count, size of an element, label for success"""
    cdef Context* context = frame_of(r).context
    cdef void* memory = context.allocate(context, index(pc + 2, r), index(pc + 3, r))
    scalar(pc + 1, r).address = <char*>memory
    return pc + 5 if memory == NULL else label(pc, 4)


cdef const Word* release(const Word* pc, Register* r) noexcept nogil:
    """address"""
    cdef Context* context = frame_of(r).context
    context.release(context, scalar(pc + 1, r).address)
    return pc + 2


cdef inline const Slot* packed(const Word* operands, Register* r, int count) noexcept nogil:
    """The values of some operands, in the room for them behind the vector registers."""
    cdef Slot* values = <Slot*>(r[0].address + frame_of(r).header.vector_bytes) - count
    cdef int i
    for i in range(count):
        values[i].integer = index(operands + i, r)
    return values


cdef const Word* fail(const Word* pc, Register* r) noexcept nogil:
    """site, count, and that many values of 64 bits"""
    cdef Context* context = frame_of(r).context
    cdef int site = index(pc + 1, r), count = index(pc + 2, r)
    return unless_failed(NULL, r, context.fail(context, site, count, packed(pc + 3, r, count)))


cdef const Word* act(const Word* pc, Register* r) noexcept nogil:
    """result, site, count, and that many values of 64 bits"""
    cdef Context* context = frame_of(r).context
    cdef int site = index(pc + 2, r), count = index(pc + 3, r)
    cdef long long answer
    cdef int status = context.act(context, site, count, packed(pc + 4, r, count), &answer)
    scalar(pc + 1, r).index = answer
    return unless_failed(pc + 4 + count, r, status)


cdef const Word* find_false(const Word* pc, Register* r) noexcept nogil:
    """the first lane that is false, lanes, conditions, label for when there is none"""
    cdef const char* conditions = vector(pc + 3, r)
    cdef const char* found = <const char*>memchr(conditions, 0, index(pc + 2, r))
    if found == NULL:
        return label(pc, 4)
    scalar(pc + 1, r).index = found - conditions
    return pc + 5


cdef const Word* pick(const Word* pc, Register* r) noexcept nogil:
    """result, a vector of 64-bit values, lane"""
    scalar(pc + 1, r).index = (<const i64*>vector(pc + 2, r))[index(pc + 3, r)]
    return pc + 4


cdef const Word* probe(const Word* pc, Register* r) noexcept nogil:
    """the number of a Func"""
    frame_of(r).context.activity = index(pc + 1, r)
    return pc + 2


cdef const Word* mark(const Word* pc, Register* r) noexcept nogil:
    """the number of a Func"""
    cdef Context* context = frame_of(r).context
    context.mark(context, index(pc + 1, r))
    return pc + 2


cdef const Word* account(const Word* pc, Register* r) noexcept nogil:
    """address, the number of a Func"""
    cdef Context* context = frame_of(r).context
    context.account(context, scalar(pc + 1, r).address, index(pc + 2, r))
    return pc + 3


cdef const Word* choose(const Word* pc, Register* r) noexcept nogil:
    """result, condition, the vector whose address it is if that holds, and the other"""
    scalar(pc + 1, r).address = vector(pc + (3 if (<u8*>scalar(pc + 2, r))[0] else 4), r)
    return pc + 5


cdef const Word* sum1(const Word* pc, Register* r) noexcept nogil:
    """result, base, term, coefficient"""
    scalar(pc + 1, r).index = index(pc + 2, r) + index(pc + 3, r) * index(pc + 4, r)
    return pc + 5


cdef const Word* sum2(const Word* pc, Register* r) noexcept nogil:
    """result, base, and twice: term, coefficient"""
    scalar(pc + 1, r).index = (
        index(pc + 2, r) + index(pc + 3, r) * index(pc + 4, r) + index(pc + 5, r) * index(pc + 6, r)
    )
    return pc + 7


ENTRY = <size_t>enter

KERNELS = {
    "halt": <size_t>halt,
    "jump": <size_t>jump,
    "jump_if": <size_t>jump_if,
    "jump_unless": <size_t>jump_unless,
    "loop": <size_t>loop,
    "repeat": <size_t>repeat,
    "strip": <size_t>strip,
    "next_strip": <size_t>next_strip,
    "parallel": <size_t>parallel,
    "lock": <size_t>lock,
    "unlock": <size_t>unlock,
    "allocate": <size_t>allocate,
    "release": <size_t>release,
    "fail": <size_t>fail,
    "act": <size_t>act,
    "find_false": <size_t>find_false,
    "pick": <size_t>pick,
    "probe": <size_t>probe,
    "mark": <size_t>mark,
    "account": <size_t>account,
    "choose": <size_t>choose,
    "sum1": <size_t>sum1,
    "sum2": <size_t>sum2,
}
