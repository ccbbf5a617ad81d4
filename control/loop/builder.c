#include "control/loop/builder.h"

#include "control/loop/background.h"

struct builder {
    STAILQ_HEAD(, build) waiting;
    struct build *running; /* or null */
    struct background work;
    bool is_advancing; /* so that an `end` which submits a build does not recurse */
};

static void advance(struct control_loop *loop, struct builder *builder, tick_t now)
{
    builder->is_advancing = true;
    while (builder->running ? background_is_done(&builder->work)
                            : !STAILQ_EMPTY(&builder->waiting)) {
        struct build *build = builder->running;

        if (build) {
            background_finish(&builder->work);
            builder->running = NULL;
            build->end(build->context, now);
            continue;
        }
        builder->running = build = STAILQ_FIRST(&builder->waiting);
        STAILQ_REMOVE_HEAD(&builder->waiting, link);

        bool is_long = build->begin(build->context);
        background_start(&builder->work, build->run, build->context,
                         is_long && loop->options.builds_on_threads);
        if (builder->work.has_thread)
            break;
    }
    builder->is_advancing = false;
}

static int start_job(struct control_loop *loop, void *state, tick_t now, struct error *error)
{
    (void)loop;
    (void)now;
    (void)error;
    STAILQ_INIT(&((struct builder *)state)->waiting);
    return 0;
}

static void stop_job(void *state)
{
    background_finish(&((struct builder *)state)->work);
}

static tick_t poll_job(struct control_loop *loop, void *state, tick_t now)
{
    struct builder *builder = state;

    advance(loop, builder, now);
    return builder->running ? now + BACKGROUND_POLL : TICK_NEVER;
}

/* It stops before the jobs that own builds. */
static const struct control_job builder_job = {
    .order = 800,
    .timer = CONTROL_TIMER_SLOW_PATH,
    .state_bytes = sizeof(struct builder),
    .start = start_job,
    .stop = stop_job,
    .poll = poll_job,
};
CONTROL_JOB_REGISTER(builder_job);

void builder_submit(struct control_loop *loop, struct build *build, tick_t now)
{
    struct builder *builder = control_loop_state(loop, &builder_job);

    STAILQ_INSERT_TAIL(&builder->waiting, build, link);
    if (!builder->running && !builder->is_advancing)
        advance(loop, builder, now);
    if (builder->running)
        control_loop_wake(loop, CONTROL_TIMER_SLOW_PATH, now + BACKGROUND_POLL);
}
