/* Entries that exercise the runtime. The tests put `C_INTERFACE` in front of this text. */

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define ENTRY(name) int name(Context *context, const void *code, const Slot *a)
#define TASK(name) \
  static int name(Context *context, const void *closure, long long first, long long stop)
#define ARGUMENT(n) (((const Slot *)closure)[n])
#define ADD(cell) __atomic_add_fetch(&(cell), 1, __ATOMIC_SEQ_CST)
#define READ(cell) __atomic_load_n(&(cell), __ATOMIC_SEQ_CST)

/* visit(counts, first, stop) */
TASK(visit_task) {
  long long *counts = ARGUMENT(0).pointer;
  for (long long i = first; i < stop; i++) ADD(counts[i - ARGUMENT(1).integer]);
  return 0;
}
ENTRY(visit) { return context->parallel_for(context, visit_task, a, a[1].integer, a[2].integer); }

/* meet(arrivals, threads): each task waits for all the others, so they must run at once. */
TASK(meet_task) {
  long long *arrivals = ARGUMENT(0).pointer;
  ADD(*arrivals);
  for (int tries = 0; READ(*arrivals) < ARGUMENT(1).integer; tries++) {
    if (tries == 20000) return context->fail(context, 0, 1, &ARGUMENT(1));
    usleep(1000);
  }
  return 0;
}
ENTRY(meet) { return context->parallel_for(context, meet_task, a, 0, a[1].integer); }

ENTRY(meet_alone) { return meet_task(context, a, 0, 1); }

TASK(lone_task) { return meet(context, 0, closure); }
ENTRY(meet_under_one) { return context->parallel_for(context, lone_task, a, 0, 1); }

/* nest(threads): the thread of each cell of a 4 x 8 loop nest. */
TASK(inner_task) {
  for (long long i = first; i < stop; i++) ((long long *)closure)[i] = (long long)pthread_self();
  usleep(1000);
  return 0;
}
TASK(outer_task) {
  for (long long i = first; i < stop; i++)
    if (context->parallel_for(context, inner_task, (long long *)closure + 8 * i, 0, 8)) return 1;
  return 0;
}
ENTRY(nest) { return context->parallel_for(context, outer_task, a[0].pointer, 0, 4); }

/* dawdle(threads, microseconds): the thread of each of 64 slow iterations.
   Each piece holds a byte for each of its iterations, so the peak shows the longest. */
TASK(dawdle_task) {
  void *memory = context->allocate(context, stop - first, 1);
  for (long long i = first; i < stop; i++) {
    ((long long *)ARGUMENT(0).pointer)[i] = (long long)pthread_self();
    if (ARGUMENT(1).integer) usleep(ARGUMENT(1).integer);
  }
  context->release(context, memory);
  return 0;
}
ENTRY(dawdle) { return context->parallel_for(context, dawdle_task, a, 0, 64); }

/* fail_all(started): every piece allocates and then fails with the number of its turn. */
TASK(fail_task) {
  Slot turn = {ADD(*(long long *)ARGUMENT(0).pointer)};
  context->allocate(context, 1000, 1);
  while (turn.integer > 1 && !context->poll(context)) usleep(100);
  return context->fail(context, 0, 1, &turn);
}
ENTRY(fail_all) { return context->parallel_for(context, fail_task, a, 0, 100000); }

ENTRY(report) { return context->fail(context, 0, 3, a); }
ENTRY(give_up) { return 1; }

/* churn(addresses, blocks, count, size): holds the blocks at once, and releases the oldest first. */
ENTRY(churn) {
  char **addresses = a[0].pointer;
  for (int i = 0; i < a[1].integer; i++) {
    addresses[i] = context->allocate(context, a[2].integer, a[3].integer);
    if (!addresses[i]) return context->fail(context, 0, 1, a + 2);
    if (a[2].integer) addresses[i][a[2].integer * a[3].integer - 1] = -1;
  }
  for (int i = 0; i < a[1].integer; i++) context->release(context, addresses[i]);
  return 0;
}

/* interrupt(outcome): sends Ctrl-C, and leaves -1 if the runtime then asks it to stop. */
ENTRY(interrupt) {
  kill(getpid(), SIGINT);
  for (int tries = 0; tries < 20000; tries++) {
    if (context->poll(context)) return *(long long *)a[0].pointer = -1;
    usleep(1000);
  }
  return 0;
}

/* interrupt_helper(arrivals, 2, caller, outcome): the same, once the caller has no work of its own left. */
TASK(interrupt_task) {
  if (meet_task(context, closure, first, stop)) return 1;
  if ((long long)pthread_self() == ARGUMENT(2).integer) return 0;
  usleep(10000);
  return interrupt(context, 0, (const Slot *)closure + 3);
}
ENTRY(interrupt_helper) { return context->parallel_for(context, interrupt_task, a, 0, 2); }
