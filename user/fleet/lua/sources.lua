-- The fleet's debt for each heavy key of a rule: a hash, and a sorted set of when each is paid off.
--
-- Hosts learn of each other's packets late, so together they overdraw. The overdraft is owed like
-- any debt, which makes the rate right in the long run.
local sources = {}

local DEBT = {'debt', 'at', 'unspent'}
local RECORDS = {
	bucket = DEBT, leaky = DEBT, window = DEBT, warming = {'debt', 'at', 'warmth'},
	slots = {'ends', 'amounts'}, log = {'ends', 'amounts'},
}
local MAX_SOURCES = 65536
local MAX_SWEPT = 2048

-- One function for each algorithm. It charges key.used, and returns the debt to tell the host and
-- in how many ms the record may be dropped.
local algorithms = {}

-- What is reported now was used earlier, and up to this much of it has been paid off since.
local function paid_meanwhile(key, report)
	return key.count / key.period_ms * report.span_ms + report.packet
end

local function drained(record, key, round)
	return record.debt - key.count / key.period_ms * math.max(round.now - record.at, 0)
end

local function owe(record, debt, key, report, round)
	local per_ms = key.count / key.period_ms
	local lag = per_ms * round.interval
	-- Room for what passes between syncs, but not for a whole burst at every host.
	local overdraft = round.hosts * math.max(1.5 * lag, 3 * report.packet)
	record.debt = math.min(math.max(debt, 0), key.burst + lag + overdraft)
	return math.max(record.debt - lag, 0), (record.debt + report.packet) / per_ms + LEASE_MS
end

function algorithms.bucket(record, key, report, round)
	local debt = math.max(drained(record, key, round), -paid_meanwhile(key, report))
	return owe(record, debt + key.used, key, report, round)
end

algorithms.leaky = algorithms.bucket

-- As bpf/algo/warm_up.h. The host is told the debt and the warmth.
function algorithms.warming(record, key, report, round)
	local warm = key.count / key.period_ms * report.warm_up_ms
	local debt = drained(record, key, round)
	local function floor()
		return math.max(key.burst - report.packet, 0) * (1 - record.warmth) -
			paid_meanwhile(key, report)
	end
	if debt < floor() then
		record.warmth = math.max(record.warmth - (floor() - debt) / warm, 0)
		debt = floor()
	end
	local cost = key.used * 3 / (1 + 2 * record.warmth)
	record.warmth = math.min(record.warmth + cost / warm, 1)
	local told, life_ms = owe(record, debt + cost, key, report, round)
	return {told, record.warmth}, life_ms + record.warmth * report.warm_up_ms
end

function algorithms.window(record, key, report, round)
	local period, used = key.period_ms, key.used
	local into = round.utc % period
	local turns = math.max(
		math.floor(round.utc / period) - math.floor((record.at - round.offset) / period), 0)
	if turns > 0 then
		local debt = record.debt - turns * key.count
		record.debt = math.max(debt, 0)
		record.unspent = math.min(math.max(-debt, 0), key.count)
	end
	if into < report.span_ms then
		local earlier = math.min(used, record.unspent)
		used, record.unspent = used - earlier, record.unspent - earlier
	end
	-- A long window is not overdrawn by much, and the next one starts afresh.
	record.debt = math.min(record.debt + used,
		key.count * (period > LEASE_MS and 1 or round.hosts))
	-- So near its end, the host may be in the next window by the time that it hears.
	local turning = period - into < math.min(round.interval, period / 10) / 2
	return math.max(record.debt - (turning and key.count or 0), 0),
		math.ceil(record.debt / key.count) * period - into + LEASE_MS
end

-- Usage is dated as early as it can have been, so that a key within its rate is not held back.
local function used_since(key, report, round)
	return round.now - math.min(report.span_ms, key.period_ms / 2)
end

function algorithms.log(record, key, report, round)
	expiry_slots.take(record, key, used_since(key, report, round), round)
	return expiry_slots.tell(record, round)
end

function algorithms.slots(record, key, report, round)
	local slot_ms = key.period_ms / report.slots
	local slot = math.floor((used_since(key, report, round) - round.offset) / slot_ms)
	expiry_slots.take(record, key, slot * slot_ms + round.offset, round)
	return expiry_slots.tell(record, round)
end

local function forget(debts, expiries, names)
	if #names > 0 then
		call('HDEL', debts, unpack(names))
		call('ZREM', expiries, unpack(names))
	end
end

-- Drops expired records. Beyond MAX_SOURCES, it drops those that are nearest to being paid off.
local function sweep(debts, expiries, now)
	forget(debts, expiries, call('ZRANGEBYSCORE', expiries, '-inf', now, 'LIMIT', 0, MAX_SWEPT))
	local excess = math.min(call('HLEN', debts) - MAX_SOURCES, MAX_SWEPT)
	if excess > 0 then
		forget(debts, expiries, call('ZRANGE', expiries, 0, excess - 1))
	end
	local last = tonumber(call('ZRANGE', expiries, -1, -1, 'WITHSCORES')[2])
	if last then
		local life_ms = string.format('%d', math.min(last - now, 2 ^ 40) + 1)
		call('PEXPIRE', debts, life_ms)
		call('PEXPIRE', expiries, life_ms)
	end
end

-- report.keys has a row for each: name, used, count, period in ms, burst.
function sources.sync(debts, expiries, report, round)
	local names, answers, records, times, fields = {}, {}, {}, {}, RECORDS[report.meter]
	for i, row in ipairs(report.keys) do
		names[i] = row[1]
	end
	if #names == 0 then
		return nil
	end
	local stored = call('HMGET', debts, unpack(names))
	for i, row in ipairs(report.keys) do
		local key = {used = row[2], count = row[3], period_ms = row[4], burst = row[5]}
		local record = stored[i] and decode(debts, fields, stored[i]) or blank(fields)
		local debt, life_ms = algorithms[report.meter](record, key, report, round)
		answers[i] = debt
		if key.used > 0 then
			record.at = round.now
			records[#records + 1] = names[i]
			records[#records + 1] = encode(fields, record)
			times[#times + 1] = math.ceil(round.now + life_ms)
			times[#times + 1] = names[i]
		end
	end
	if #records > 0 then
		call('ZADD', expiries, unpack(times))
		call('HSET', debts, unpack(records))
		sweep(debts, expiries, round.now)
	end
	return answers
end
