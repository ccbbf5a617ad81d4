-- For `pktgen ... -s 0:FILE.pcap -f replay.lua`: replays each port's file, waits for what comes
-- back, writes every port's counters as JSON, and quits. It reads these from the environment:
--
--   REPLAY_SENDERS  the ports that were given a file, as Pktgen lists them    0
--   REPLAY_COUNT    frames that each of them sends                            100000
--   REPLAY_RATE     percent of the link's nominal speed                       10
--   REPLAY_SECONDS  stop sending after so long, whatever is left              no limit
--   REPLAY_PROBES   measure latency, by probes to this MAC SOURCE DESTINATION   none
--   REPLAY_REPORT   the file to write                                         replay.json

local senders = os.getenv("REPLAY_SENDERS") or "0"
local count = tonumber(os.getenv("REPLAY_COUNT") or 100000)
local rate = tonumber(os.getenv("REPLAY_RATE") or 10)
local seconds = tonumber(os.getenv("REPLAY_SECONDS") or "")
local report = os.getenv("REPLAY_REPORT") or "replay.json"
local probe_mac, probe_source, probe_destination =
    (os.getenv("REPLAY_PROBES") or ""):match("(%S+) (%S+) (%S+)")

local last_port = pktgen.portCount() - 1
local LOOK_MS = 1100 -- Pktgen refreshes its counters once a second
local LINK_LOOKS = 15
local QUIET_LOOKS = 2
local QUEUE_COUNTERS = 16

local function port_without_link()
    local states = pktgen.linkState("all")

    for port = 0, last_port do
        if not states[port]:find("UP") then
            return port
        end
    end
end

local function frames_moved()
    local stats, sum = pktgen.portStats("all", "port"), 0

    for port = 0, last_port do
        sum = sum + stats[port].opackets + stats[port].ipackets
    end
    return sum
end

-- A few frames, such as LLDP, come at any time; so quiet means no more than one for each port.
local function await_quiet()
    local before, quiet = 0, 0

    while quiet < QUIET_LOOKS do
        pktgen.delay(LOOK_MS)
        local now = frames_moved()
        quiet = now - before <= last_port + 1 and quiet + 1 or 0
        before = now
    end
end

local function send_probes()
    pktgen.set_mac(senders, "dst", probe_mac)
    pktgen.set_ipaddr(senders, "src", probe_source .. "/32")
    pktgen.set_ipaddr(senders, "dst", probe_destination)
    pktgen.latency("all", "on")
end

local function latency_of(probes)
    if probes.num_pkts == 0 then
        return "null"
    end
    return string.format('{"probes": %d, "min_ns": %.0f, "mean_ns": %.0f, "max_ns": %.0f}',
                         probes.num_pkts, 1000 * probes.min_us, 1000 * probes.avg_us,
                         1000 * probes.max_us)
end

-- Release 24.10 adds up a port's counts by kind once for each queue that it could have.
local function data_frames(kind, port)
    local count = kind.ip_pkts + kind.ipv6_pkts + kind.vlan_pkts

    return count > port.ipackets and count // QUEUE_COUNTERS or count
end

local function counters()
    local stats, kinds, rows = pktgen.portStats("all", "port"), pktgen.pktStats("all"), {}

    for port = 0, last_port do
        local each, kind = stats[port], kinds[port]
        rows[port + 1] = string.format(
            '{"port": %d, "tx_packets": %d, "tx_bytes": %d, "rx_packets": %d, "rx_bytes": %d, ' ..
            '"rx_data_packets": %d, "rx_missed": %d, "latency": %s}',
            port, each.opackets, each.obytes, each.ipackets, each.ibytes,
            data_frames(kind, each), each.imissed,
            probe_mac and latency_of(kind.latency) or "null")
    end
    return '{"ports": [' .. table.concat(rows, ", ") .. "]}"
end

local function replay()
    for _ = 1, LINK_LOOKS do
        pktgen.delay(LOOK_MS)
        if not port_without_link() then
            pktgen.pcap(senders, "on")
            pktgen.set(senders, "count", count)
            pktgen.set(senders, "rate", rate)
            if probe_mac then
                send_probes()
            end
            pktgen.start(senders)
            if seconds then
                pktgen.delay(math.ceil(1000 * seconds))
                pktgen.stop(senders)
            end
            await_quiet()
            pktgen.stop(senders)
            return counters()
        end
    end
    error("port " .. port_without_link() .. " has no link", 0)
end

local function save(text)
    local file = assert(io.open(report, "w"))

    file:write(text, "\n")
    file:close()
end

-- After an error Pktgen would wait at its prompt for ever.
local succeeded, result = pcall(replay)
pcall(save, succeeded and result or '{"error": "' .. tostring(result):gsub('[%c"\\]', " ") .. '"}')
pktgen.quit()
