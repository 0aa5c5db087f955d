-- The arithmetic of a quota: blocks of this window's count and the next's. It uses no clock or key.
--
-- Amounts are all that a host has had in the window, so a report that is repeated changes nothing.
-- A claim has `drawn` and `ahead`, for this window and the next: the larger of what was granted and
-- what its host says it may spend. `used` is the part that is gone, and `pull` its weighted demand.
-- The pool has their sums.
local quotas = {}

local SUMS = {'drawn', 'ahead', 'used', 'pull'}

-- A block is meant to last this long.
local BLOCK_MS = 1000

-- What idle hosts hold between them.
local IDLE_PART = 1 / 100

-- Brings a pool, a claim or a report to `window`.
function quotas.roll(record, window)
	if record.window ~= window then
		record.drawn = record.window + 1 == window and record.ahead or 0
		record.window, record.ahead, record.used = window, 0, 0
	end
end

local function add(pool, claim, sign)
	for _, sum in ipairs(SUMS) do
		pool[sum] = math.max(pool[sum] + sign * claim[sum], 0)
	end
end

-- The block of a host that has gone silent may have been spent.
function quotas.survey(pool, claims)
	pool.drawn, pool.ahead, pool.used, pool.pull = 0, 0, 0, 0
	for _, claim in ipairs(claims) do
		quotas.roll(claim, pool.window)
		if claim.silent then
			claim.used, claim.pull = claim.drawn, 0
		end
		add(pool, claim, 1)
	end
end

-- Reserves what a host has used and may still spend. Returns its new claim.
function quotas.report(pool, old, report)
	local claim = {
		window = report.window,
		drawn = math.max(report.allowance, report.used) + report.carried,
		ahead = report.next_allowance,
		used = report.used + report.carried,
		pull = math.ceil(report.demand) * report.weight,
	}
	quotas.roll(old, pool.window)
	if report.window == pool.window + 1 then
		-- Its window has turned a moment before ours.
		claim.window, claim.ahead, claim.drawn = pool.window, claim.drawn, old.drawn
		claim.used = old.drawn
	end
	quotas.roll(claim, pool.window)
	add(pool, old, -1)
	add(pool, claim, 1)
	return claim
end

-- What a host should have in hand, of a window that has `unused` to give in `left_ms`.
local function block_size(pool, claim, ask, unused, left_ms)
	local least = math.max(ask.packet, ask.count * IDLE_PART / ask.hosts)
	local part = claim.pull > 0 and unused * math.min(claim.pull / pool.pull, 1) or 0
	local until_sync = math.min(part, ask.demand * 2 * ask.interval_ms / 1000)
	local wanted = ask.demand * math.min(BLOCK_MS + ask.interval_ms, 2 * left_ms) / 1000
	return math.ceil(math.max(least, math.min(wanted, math.max(part / 2, until_sync))))
end

-- How much more or less a host is to hold than `in_hand`, with `free` not drawn by anybody.
local function adjustment(pool, claim, ask, block, in_hand, free)
	if claim.pull == 0 and pool.pull > 0 and free < block * ask.hosts then
		-- The last of it is for hosts that have traffic.
		return free < ask.packet and -in_hand or 0
	elseif free < 0 then
		return math.max(free, -in_hand)
	elseif in_hand > 2 * block then
		return block - in_hand
	end
	return in_hand < 0.75 * block and math.min(block - in_hand, free) or 0
end

local function draw(pool, claim, sum, change, frozen)
	local granted = claim[sum] + (frozen and math.min(change, 0) or change)
	if granted > claim[sum] then
		claim[sum], pool[sum] = granted, pool[sum] + change
	end
	return granted
end

-- Returns all that the host may use of this window and of the next. Grants do not grow in windows
-- before ask.thaws.
function quotas.grant(pool, claim, ask)
	local block = block_size(pool, claim, ask, math.max(ask.count - pool.used, 0), ask.left_ms)
	local change = adjustment(pool, claim, ask, block, claim.drawn - claim.used,
		ask.count - pool.drawn)
	local allowance = draw(pool, claim, 'drawn', change, pool.window < ask.thaws)
	if ask.left_ms > BLOCK_MS + 2 * ask.interval_ms then
		return allowance, claim.ahead
	end
	block = block_size(pool, claim, ask, ask.count, ask.period_ms)
	change = adjustment(pool, claim, ask, block, claim.ahead, ask.count - pool.ahead)
	return allowance, draw(pool, claim, 'ahead', change, pool.window + 1 < ask.thaws)
end
