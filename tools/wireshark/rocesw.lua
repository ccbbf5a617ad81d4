-- A Wireshark dissector for rocesw's OAM frames: probes, markers and the rest (docs/paths.md).
--
--   wireshark -X lua_script:rocesw.lua capture.pcapng

local OAM_PORT, ROCE_PORT = 47910, 4791
local MAGIC = "RSW1"
local BTH_BYTES, MARKER_OPCODE = 12, 0xfe
local QUERY_BYTES, SHORT_RESERVATION_BYTES, RESERVATION_BYTES, ECHO_BYTES = 32, 36, 48, 60
local RESERVATION = 5
local KINDS = {"hello", "probe", "ping", "marker", "reservation", "topology query"}

local oam = Proto("rocesw", "rocesw OAM")
local fields = {}

local function declare(name, make, label, ...)
    fields[name] = make("rocesw." .. name, label, ...)
end

declare("kind", ProtoField.uint8, "Kind", base.DEC, KINDS)
declare("worker", ProtoField.uint8, "Origin's worker")
declare("origin", ProtoField.uint64, "Origin", base.HEX)
declare("subject", ProtoField.uint32, "Subject")
declare("number", ProtoField.uint32, "Number")
declare("sent", ProtoField.uint64, "Sent at, in ticks of 10 ps")
declare("duration", ProtoField.uint64, "Duration, in ticks of 10 ps")
declare("mbps", ProtoField.uint32, "Rate, Mb/s")
declare("qp", ProtoField.uint32, "QP")
declare("wanted_mbps", ProtoField.uint32, "Wanted rate, Mb/s")
declare("ceiling", ProtoField.uint16, "Ceiling")
declare("steps", ProtoField.uint8, "Evictions")
declare("dscp", ProtoField.uint8, "Data's DSCP")
declare("leaf", ProtoField.uint64, "Remote leaf", base.HEX)
declare("received", ProtoField.uint64, "Received at, in ticks of 10 ps")
declare("port_bytes", ProtoField.uint32, "Port's wire bytes")
declare("port_frames", ProtoField.uint32, "Port's OAM frames")
declare("port_mbps", ProtoField.uint32, "Port's speed, Mb/s")
declare("reserved_mbps", ProtoField.uint32, "Reserved by others, Mb/s")
declare("limit_mbps", ProtoField.uint32, "Share of the receiver's link, Mb/s")
declare("hops", ProtoField.uint8, "Routers passed")
declare("idle_mbps", ProtoField.uint32, "Reserved by silent QPs, Mb/s")

-- By offset, from the lowest bit up.
local FLAGS = {
    [5] = {"echo", "pausing", "congested", "retrace", "drained", "preempts"},
    [7] = {"for_core", "plans_core", "announced", "has_loads", "passed_a_drain", "core_is_full",
           "idles", "unmarked"},
}
for _, names in pairs(FLAGS) do
    for bit, name in ipairs(names) do
        declare(name, ProtoField.bool, (name:gsub("_", " ")), 8, nil, 2 ^ (bit - 1))
    end
end
oam.fields = fields

-- Each part is a list of {field, offset, bytes}.
local COMMON = {{"kind", 4, 1}, {"worker", 6, 1}, {"origin", 8, 8}, {"subject", 16, 4},
                {"number", 20, 4}}
local REQUEST = {{"qp", 36, 4}, {"wanted_mbps", 40, 4}, {"ceiling", 44, 2}, {"steps", 46, 1},
                 {"dscp", 47, 1}}
local ECHO = {{"leaf", 32, 8}, {"port_mbps", 56, 4}}
local MEASURES = {{"received", 40, 8}, {"port_bytes", 48, 4}, {"port_frames", 52, 4}}
local LOADS = {{"reserved_mbps", 40, 4}, {"limit_mbps", 44, 4}, {"steps", 48, 1}, {"hops", 49, 1},
               {"idle_mbps", 52, 4}}

local function add(tree, body, part)
    for _, field in ipairs(part) do
        tree:add(fields[field[1]], body(field[2], field[3]))
    end
end

local function dissect(body, packet, root)
    if body:len() < QUERY_BYTES or body(0, #MAGIC):string() ~= MAGIC then
        return 0
    end

    local tree = root:add(oam, body)
    local kind, is_echo = body(4, 1):uint(), body(5, 1):bitfield(7, 1) == 1
    add(tree, body, COMMON)
    for _, offset in ipairs({5, 7}) do
        for _, name in ipairs(FLAGS[offset]) do
            tree:add(fields[name], body(offset, 1))
        end
    end
    add(tree, body, {{kind == RESERVATION and "duration" or "sent", 24, 8}})
    if is_echo and body:len() >= ECHO_BYTES then
        add(tree, body, ECHO)
        add(tree, body, body(7, 1):bitfield(4, 1) == 1 and LOADS or MEASURES)
    elseif kind == RESERVATION and body:len() >= SHORT_RESERVATION_BYTES then
        add(tree, body, {{"mbps", 32, 4}})
        add(tree, body, body:len() >= RESERVATION_BYTES and REQUEST or {})
    end
    packet.cols.protocol = "rocesw"
    packet.cols.info = (KINDS[kind] or "unknown") .. (is_echo and " echo " or " ") ..
                       body(20, 4):uint()
    return body:len()
end

local udp_ports = DissectorTable.get("udp.port")
local roce = udp_ports:get_dissector(ROCE_PORT)

-- A marker has the headers of the QP that it follows. All other RoCE goes on to Wireshark's own.
function oam.dissector(payload, packet, root)
    if packet.dst_port ~= ROCE_PORT then
        return dissect(payload, packet, root)
    end
    if payload:len() > BTH_BYTES and payload(0, 1):uint() == MARKER_OPCODE and
        dissect(payload(BTH_BYTES):tvb(), packet, root) > 0 then
        packet.cols.info:append(", QP " .. payload(5, 3):uint())
        return payload:len()
    end
    return roce and roce:call(payload, packet, root) or 0
end

udp_ports:add(OAM_PORT, oam)
udp_ports:add(ROCE_PORT, oam)
