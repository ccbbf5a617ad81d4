#include "dataplane/inspect/filter.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/types.h>

#include <pcap/bpf.h>

#include "dataplane/paths/oam.h"
#include "lib/config/codecs.h"
#include "lib/units.h"

#define SEPARATORS ", \t\r\n"

struct frame_filter frame_filter_any(void)
{
    struct frame_filter filter = {.choice = {.qp.last = UINT32_MAX, .psn.last = UINT32_MAX}};

    memset(&filter.ports, 0xff, sizeof(filter.ports));
    return filter;
}

static bool read_number(const char **at, uint64_t most, uint64_t *number)
{
    char *end;

    *at += strspn(*at, SEPARATORS);
    if (**at < '0' || **at > '9')
        return false;
    *number = strtoull(*at, &end, 10);
    *at = end;
    return *number <= most;
}

/* libpcap's interpreter aborts on any other code, though its check lets some through. */
static bool is_known(unsigned code)
{
    unsigned operation = BPF_OP(code), mode = BPF_MODE(code), size = BPF_SIZE(code);

    switch (code > UINT8_MAX ? BPF_MISC : BPF_CLASS(code)) {
    case BPF_LD:
        return mode == BPF_ABS || mode == BPF_IND
                   ? size == BPF_W || size == BPF_H || size == BPF_B
                   : size == BPF_W && (mode == BPF_IMM || mode == BPF_MEM || mode == BPF_LEN);
    case BPF_LDX:
        return mode == BPF_MSH
                   ? size == BPF_B
                   : size == BPF_W && (mode == BPF_IMM || mode == BPF_MEM || mode == BPF_LEN);
    case BPF_ALU:
        return operation <= BPF_XOR && code != (BPF_ALU | BPF_NEG | BPF_X);
    case BPF_JMP:
        return operation <= BPF_JSET && code != (BPF_JMP | BPF_JA | BPF_X);
    case BPF_RET:
        return code == (BPF_RET | BPF_K) || code == (BPF_RET | BPF_A);
    default:
        return code == BPF_ST || code == BPF_STX || code == (BPF_MISC | BPF_TAX) ||
               code == (BPF_MISC | BPF_TXA);
    }
}

static int read_program(const char *at, struct bpf_insn *program, unsigned count,
                        struct error *error)
{
    for (unsigned n = 0; n < count; n++) {
        uint64_t code, yes, no, k;

        if (!read_number(&at, UINT16_MAX, &code) || !read_number(&at, UINT8_MAX, &yes) ||
            !read_number(&at, UINT8_MAX, &no) || !read_number(&at, UINT32_MAX, &k) ||
            !is_known((unsigned)code))
            return error_set(error, EINVAL, "the filter's instruction %u is not valid", n);
        if (code == (BPF_JMP | BPF_JA) && k >= count - n - 1)
            return error_set(error, EINVAL,
                             "the filter jumps back, as protochain does, and could loop");
        program[n] = (struct bpf_insn){(u_short)code, (u_char)yes, (u_char)no, (bpf_u_int32)k};
    }
    if (at[strspn(at, SEPARATORS)] || !bpf_validate(program, (int)count))
        return error_set(error, EINVAL, "the filter is not a valid program");
    return 0;
}

int frame_filter_load(struct frame_filter *filter, const char *text, struct error *error)
{
    uint64_t count;

    if (!read_number(&text, FILTER_MAX_INSTRUCTIONS, &count) || !count)
        return error_set(error, EINVAL, "a filter has from 1 to %d instructions",
                         FILTER_MAX_INSTRUCTIONS);

    struct bpf_insn *program = calloc(count, sizeof(*program));
    int result =
        program ? read_program(text, program, (unsigned)count, error) : error_no_memory(error);
    if (result)
        free(program);
    else
        filter->program = program;
    return result;
}

struct ip_address frame_address(const uint8_t *data, const struct headers *headers, bool source)
{
    unsigned at = headers->ip_version == 4 ? (source ? IPV4_SOURCE : IPV4_DESTINATION)
                                           : (source ? IPV6_SOURCE : IPV6_DESTINATION);

    return ip_from(headers->ip_version, data + headers->l3 + at);
}

static bool has_address(const struct ip_prefix *prefix, const uint8_t *data,
                        const struct headers *headers, bool source)
{
    if (!prefix->address.version)
        return true;
    if (prefix->address.version != headers->ip_version)
        return false;

    struct ip_address address = frame_address(data, headers, source);
    return prefix_contains(prefix, &address);
}

static bool is_within(struct number_range range, uint32_t number)
{
    return number >= range.first && number <= range.last;
}

static enum frame_kind kind_of(unsigned opcode)
{
    if (opcode == OPCODE_RC_ACK || opcode == OPCODE_XRC_ACK)
        return FRAMES_ACK;
    return opcode == OPCODE_CNP ? FRAMES_CNP : opcode == OPCODE_MARKER ? FRAMES_ROCE : FRAMES_DATA;
}

bool filter_match_headers(const struct frame_match *choice, const uint8_t *data,
                          const struct headers *headers)
{
    if (!has_address(&choice->source, data, headers, true) ||
        !has_address(&choice->destination, data, headers, false))
        return false;
    if (!headers->roce)
        return choice->kind == FRAMES_ALL && number_range_is_any(choice->qp) &&
               number_range_is_any(choice->psn);
    return (choice->kind <= FRAMES_ROCE || choice->kind == kind_of(bth_opcode(data, headers))) &&
           is_within(choice->qp, bth_field(data, headers, BTH_QP_WORD)) &&
           is_within(choice->psn, bth_field(data, headers, BTH_PSN_WORD));
}

bool frame_filter_matches(const struct frame_filter *filter, unsigned port,
                          const struct rte_mbuf *frame)
{
    if (!portset_has(&filter->ports, port))
        return false;

    struct headers headers = frame_headers(frame);
    return filter_match_headers(&filter->choice, frame_data(frame), &headers) &&
           (!filter->program ||
            bpf_filter(filter->program, frame_data(frame), frame->pkt_len, frame->data_len));
}
