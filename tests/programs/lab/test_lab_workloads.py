"""AICB's and SimAI's workload files, against arithmetic that is done here from the same files."""

import collections
import re
import resource

import pytest

from lab import CONF, FORMATS, lab_fixture, needs_formats  # noqa: F401

pytestmark = pytest.mark.offline

NIC_BYTES_PER_NS = 12.5 * 4096 / (4096 + 82 + 86 / 8)  # less headers, and the other way's ACKs
SERVER_BYTES_PER_NS = 300
LLAMA = FORMATS / "aicb/L7B-M1-C04_Llama7B_megatron_tp2_pp1_mbs1_A100.txt"
SMALL = """HYBRID_TRANSFORMER_FWD_IN_BCKWD model_parallel_NPU_group: 2 ep: 2 pp: 2 vpp: 1 ga: 3 \
all_gpus: 16 checkpoints: 0 checkpoint_initiates: 0 pp_comm: 1000
8
grads -1 0 NONE 0 0 NONE 0 7000 REDUCESCATTER_DP_EP 2000000 0
""" + """attention -1 100000 ALLGATHER 600000 150000 NONE 0 50000 NONE 0 0
experts -1 200000 NONE 0 300000 ALLTOALL_EP 800000 100000 NONE 0 0
""" * 3 + "loss -1 9000 NONE 0 0 NONE 0 0 NONE 0 0\n"


def passes(text):
    """Each as its time, collective, bytes and usual group, in the order in which they run."""
    rows = [line.split() for line in text.splitlines() if len(line.split()) == 12]
    rows = [row for row in rows if row[1] == "-1"]
    return [(int(row[at]), row[at + 1], int(row[at + 2]), int(row[11]),
             "data" if at == 8 else "tensor")
            for row, at in [*((row, 2) for row in rows),
                            *((row, at) for row in reversed(rows) for at in (5, 8))]]


def arithmetic(text, ranks, gpus, scale, stages=1):
    """The bytes of each group and, for rings with no pipeline, the step's time in ns."""
    tensor = int(re.search(r"NPU_group: (\d+)", text)[1])
    expert = int((re.search(r" ep: (\d+)", text) or [0, 1])[1])
    data = ranks // tensor // stages
    sizes = {"tensor": tensor, "data": data, "expert": expert, "expert_data": data // expert}
    moved, now, data_ends = collections.Counter(), 0, 0
    for ns, collective, size, update_ns, group in passes(text):
        now += ns * scale
        kind, _, ending = collective.partition("_")
        overlaps = group == "data"
        group = {"": group, "EP": "expert", "DP_EP": "expert_data"}[ending]
        members = sizes[group]
        if kind in ("NONE", "BROADCAST") or members == 1 or not size:
            continue
        each = size * scale * (members - 1) / members * (2 if kind == "ALLREDUCE" else 1)
        moved[group] += each * ranks
        in_server = min(members, gpus if group == "tensor" else max(gpus // tensor, 1))
        lasts = each / (SERVER_BYTES_PER_NS if in_server == members
                        else NIC_BYTES_PER_NS * in_server)
        if overlaps:
            data_ends = max(data_ends, now) + lasts
        now += update_ns * scale + (0 if overlaps else lasts)
    return moved, max(now, data_ends)


def bytes_of(run):
    return {each["name"]: each["bytes"] for each in run["jobs"][0]["groups"]}


@pytest.mark.parametrize("path, fabric, ranks, gpus, scale", [
    (CONF / "decoder.workload", "shape=rails servers=4 gpus_per_server=2", 8, 2, 0.1),
    *(pytest.param(*case, marks=needs_formats) for case in [
        (LLAMA, "shape=rails servers=16 spines=16", 128, 8, 0.01),
        (LLAMA, "shape=fat-tree k=4 delay=10ns", 8, 1, 0.01),
        (FORMATS / "aicb/G13B-M1-C02_GPT13B_megatron_tp8_pp1_mbs1_sp_A100.txt",
         "shape=rails servers=2", 16, 8, 0.02),
        (FORMATS / "aicb/L7B-D1-C02_Llama7B_deepspeed_zero3_A100.txt",
         "shape=leaf-spine leaves=4 spines=4", 16, 1, 0.02),
        (FORMATS / "simai/microAllReduce.txt", "shape=rails", 16, 8, 1)]),
], ids=["ours", "llama on rails", "llama", "gpt", "zero-3", "micro"])
def test_bytes_and_step_time_agree_with_arithmetic(lab, path, fabric, ranks, gpus, scale):
    run = lab.run(None, f"fabric {fabric} ideal=yes",
                  f"job a workload={path} ranks={ranks} scale={scale}")
    moved, step_ns = arithmetic(path.read_text(), ranks, gpus, scale)
    print(f"step over arithmetic: {run['iteration_ns'] / step_ns:.4f}")
    assert bytes_of(run) == pytest.approx(moved, rel=0.001)
    assert run["iteration_ns"] == pytest.approx(step_ns, rel=0.02)


@needs_formats
@pytest.mark.slow
def test_llama_on_128_gpus_fits_a_small_machine(lab):
    run = lab.run(None, "fabric shape=rails servers=16 spines=8",
                  f"job a workload={LLAMA} scale=0.1")
    assert (run["iterations"], run["drops"], run["reordered"]) == (1, 0, 0)
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss < 4 << 20


@needs_formats
def test_simai_s_experts_and_stages_move_what_arithmetic_gives(lab):
    path = FORMATS / "simai/workload_analytical.txt"
    run = lab.run(None, "fabric shape=rails servers=1 gpus_per_server=64",
                  f"job a workload={path} scale=0.01")
    moved, _ = arithmetic(path.read_text(), 64, 64, 0.01, stages=2)
    sent = 32 * 24 * 50331648 * 0.01
    assert bytes_of(run) == pytest.approx({**moved, "send": sent, "send_back": sent}, rel=0.001)
    assert "64 ranks run 2 of the workload's 12 pipeline stages" in run.stderr


@pytest.mark.sanitized
def test_microbatches_fill_the_pipeline(lab):
    run = lab.run(None, "fabric hosts=16 gpus_per_server=16",
                  f"job a workload={lab.file('w', SMALL)}")
    moved, _ = arithmetic(SMALL, 16, 16, 1, stages=2)
    assert bytes_of(run) == pytest.approx({**moved, "send": 24000, "send_back": 24000})
    microbatch_ns = 900000 + (600000 + 800000) / 2 / SERVER_BYTES_PER_NS
    once_ns = 9000 + 7000 + 2000000 / 2 / SERVER_BYTES_PER_NS
    assert run["iteration_ns"] == pytest.approx((3 + 1) * microbatch_ns + once_ns, rel=0.001)


@pytest.mark.sanitized
@pytest.mark.parametrize("old, new, more_ns, warning", [
    ("\n", " \r\n", 0, ""), (" ", "\t", 0, ""), ("pp_comm: 1000", "PP_COMM 1000.0", 0, ""),
    ("ALLGATHER", "allgather", 0, ""), ("_FWD_IN_BCKWD", "", 0, ""),
    ("\n8\n", "\n7\n", -9000, "w:10: the file announces 7 layers"),
    ("vpp: 1", "cp: 1", 0, "w:1: 'cp: 1' is not known"),
    ("9000 NONE 0", "9000 BROADCAST 99999999", 0, "w:10: a BROADCAST sends nothing"),
    ("checkpoints: 0 checkpoint_initiates: 0", "checkpoints: 2 1 6 checkpoint_initiates: 1 7",
     200000, "")])
def test_other_forms_of_a_workload(lab, old, new, more_ns, warning):
    plain, other = (lab.run(None, "fabric hosts=8 gpus_per_server=8",
                            f"job a workload={lab.file('w', text)} pipeline=1")
                    for text in (SMALL, SMALL.replace(old, new)))
    assert other["iteration_ns"] - plain["iteration_ns"] == more_ns
    assert warning in other.stderr and bool(other.stderr) == bool(warning)


@pytest.mark.sanitized
@pytest.mark.parametrize("old, new, line, cause", [
    (SMALL, "", 1, "ends before its header"),
    ("HYBRID_TRANSFORMER_FWD_IN_BCKWD", "HYBRID_DLRM", 1, "'HYBRID_DLRM' is not modelled"),
    ("ep: 2", "ep: two", 1, "ep 'two' is not a plain number"),
    (" 1000\n", "\n", 1, "'pp_comm:' has no value"),
    ("checkpoints: 0", "checkpoints: 1 8", 1, "the layer '8' is out of range"),
    ("initiates: 0", "initiates: 1 3", 1, "no checkpoint before it"),
    ("\n8\n", "\n9\n", 10, "ends after 8 of the 9 layers"),
    ("\n8\n", "\n", 2, "expected the number of layers"),
    ("7000 REDUCE", "REDUCE", 3, "the line has 11 words"),
    ("7000", "-7000", 3, "is negative"),
    ("7000", "7e15", 3, "it is in ns"),
    ("_DP_EP", "_PP", 3, "'REDUCESCATTER_PP' is not NONE"),
    ("2000000", "2.000", 3, "ambiguous")], ids=lambda value: str(value)[:20])
def test_a_bad_workload_is_refused_with_its_line(lab, old, new, line, cause):
    message = lab.refusal(None, "fabric hosts=8",
                          f"job a workload={lab.file('w', SMALL.replace(old, new, 1))}")
    assert f"/w:{line}: " in message and cause in message
