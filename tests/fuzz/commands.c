#include "tests/fuzz/commands.h"

#include "control/api/handler.h"
#include "lib/api/events.h"
#include "lib/forecast/schedule.h"
#include "lib/tune/options.h"
#include "tests/fuzz/seeds.h"
#include "tests/rig/rig.h"

static struct control_loop loop;

static int run_handler(const struct command_call *call, struct error *error)
{
    if (!rig.sw) {
        rig_with_slow_path(2, "%s", "");
        rig_learn(3);
    }
    rig.allows_faults = true;
    if (!loop.sw &&
        control_loop_start(&loop, rig.sw, &(struct control_loop_options){0}, rig.now, error))
        fail_msg("%s", error->text);

    struct server_reply reply = {0};
    int result = command_run(&loop, call, rig.now, &reply);
    *error = reply.error;
    json_decref(reply.result);
    return result;
}

void obey_no_more(void)
{
    if (!rig.sw)
        return;
    control_loop_stop(&loop);
    rig_stop();
}

static int read_words(const struct command_call *call, struct error *error)
{
    const char *const *words = call->arguments;
    size_t count = call->argument_count;
    union {
        struct forecast transfer;
        struct tune_options options;
        char room[1024]; /* for keys that only the CLI has a struct for */
    } values = {0};

    switch (call->id) {
    case COMMAND_FORECAST_ADD:
        return forecast_parse(words, count, &values.transfer, error);
    case COMMAND_TUNE_SUGGEST:
        return tune_options_parse(words, count, OPTIONS_OF_SUGGEST, 1, &values.options, error);
    default:
        if (command_handler_find(call->id))
            return run_handler(call, error);
        return commands[call->id].keys
                   ? settings_assign(commands[call->id].keys, NULL, words, count, &values, error)
                   : 0;
    }
}

int obey(const char *const *words, size_t count, struct error *error)
{
    struct command_call call;
    int result = command_match(words, count, &call, error);

    if (!result)
        result = read_words(&call, error);
    if (rig.sw)
        rig_inject_frame((struct frame_spec){.to = 1, .dscp = LOSSLESS_DSCP, .qp = 0x11});
    return result;
}

static void teach_option(void *context, const struct setting *setting)
{
    teach_settings((const struct setting[]){*setting, {0}});
}

void seed_commands(char letter)
{
    static const char *const lines[] = {
        "set port p0 priority 3 ecn_min=50KB headroom=auto",
        "pause p0 3 10ms\ninject p0 3 4791 2",
        "pin 10.0.0.2 10.0.1.2 17 p1\nunpin 10.0.0.2 10.0.1.2 17",
        "events kinds=pause,drop ports=p0 since=5s",
        "capture source=10.0.0.0/24 qp=0x10-0x20 psn=0 count=10 buffer=1MiB\ncollect 1 stop",
        "trace destination=10.0.1.2 frames=data port=p0,p1 bpf='1,6 0 0 1'\ncollect 1",
        "capture drops=any direction=both buffer=1MiB",
        "fault storm port=p1 duration=1ms\nshow faults\nfault remove 1",
        "record out=a trigger=now interval=2us before=4us after=8us qps=0x11\ncollect 1\ncollect 1",
        "fault reorder probability=1% priority=3-4 from=p0 distance=3",
        "forecast add source=10.0.0.2 destination=10.0.1.2 bytes=25MB start=2s",
        "tune suggest qps=16 speed=100G dcqcn_gain=1/16",
        "tune start method=grid trials=5\ntune status\ntune history\ntune stop\ntune restore",
        ("tune lease do=begin owner=1\ntune lease do=sample owner=1\n"
         "tune lease do=try owner=1 host/10G/3 ecn_min=10KB ecn_max=40KB alpha=1/4\n"
         "tune lease do=keep owner=1\ntune lease do=report owner=1 {}"),
    };

    for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
        seed_text(letter, lines[i]);
    for (const struct command *command = commands; command < commands + COMMAND_COUNT; command++) {
        teach(command->words[0]);
        teach(command->words[1]);
        teach_settings(command->keys);
    }
    teach_settings(event_settings);
    teach_settings(transfer_settings);
    tune_options_visit(OPTIONS_OF_START | OPTIONS_OF_SUGGEST, teach_option, NULL);
}
