-- A key of a sliding window or log has `count` slots, and each unit that it uses takes one for a
-- period. If none is free it reserves the next that will be, which is how an overdraft is carried.
-- record.ends has when slots come free, soonest first, and record.amounts how many.
local expiry_slots = {}

local MAX_STEPS = 10

-- Reserves key.used, as of the time `since`.
function expiry_slots.take(record, key, since, round)
	local ends, amounts, taken, first = {}, {}, 0, 1
	local latest = since + (round.hosts + 1) * key.period_ms
	local function add(at, amount)
		local last = #ends
		if last >= first and at - ends[last] < 0.01 then
			amounts[last] = amounts[last] + amount
		else
			ends[last + 1], amounts[last + 1] = at, amount
		end
	end
	local function remove(most)
		local amount, at = math.min(most, amounts[first]), ends[first]
		amounts[first] = amounts[first] - amount
		first = first + (amounts[first] == 0 and 1 or 0)
		return amount, at
	end
	for i, amount in ipairs(record.amounts) do
		taken = taken + ((record.ends[i] or 0) > since and amount or 0)
	end
	add(since, math.max(key.count - taken, 0))
	for i, amount in ipairs(record.amounts) do
		if (record.ends[i] or 0) > since then
			add(record.ends[i], amount)
		end
	end
	-- The count may have been lowered.
	while taken > key.count do
		taken = taken - remove(taken - key.count)
	end
	local left = key.used
	while left > 0 and ends[first] + key.period_ms <= latest do
		local amount, at = remove(left)
		if amount > 0 then
			add(at + key.period_ms, amount)
		end
		left = left - amount
	end
	record.ends, record.amounts = {unpack(ends, first)}, {unpack(amounts, first)}
end

-- Returns pairs of an amount and the ms for which at least that much stays taken, or 0 if nothing
-- is. Also returns how long the record must be kept.
function expiry_slots.tell(record, round)
	local ends, steps, taken, first = record.ends, {}, 0, #record.ends + 1
	while first > 1 and ends[first - 1] > round.now do
		first = first - 1
		taken = taken + record.amounts[first]
	end
	local stride = math.ceil((#ends - first + 1) / MAX_STEPS)
	for i = first, #ends do
		if (i - first) % stride == 0 then
			steps[#steps + 1] = taken
			steps[#steps + 1] = math.floor(ends[i] - round.now)
		end
		taken = taken - record.amounts[i]
	end
	return steps[1] and steps or 0, math.max(ends[#ends] - round.now, 0) + LEASE_MS
end
