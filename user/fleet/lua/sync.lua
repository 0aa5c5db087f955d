-- One host's sync. KEYS[1] is the members' allocation table, and each rule names its own keys by
-- index. ARGV has the request and the host's limits, both in JSON. The reply is two JSON strings:
-- the answer, and the list of members.
local TOTAL = allocations.layout({'held', 'level', 'surplus', 'spare', 'refilled'},
	{'want', 'weight', 'granted', 'held'})
local COUNT_SHARE = allocations.layout({'held', 'owed', 'level', 'surplus', 'hosts', 'seen'},
	{'seen', 'leased', 'step', 'fading', 'want', 'weight', 'granted', 'held'})
local QUOTA = allocations.layout({'window', 'drawn', 'ahead', 'used', 'pull', 'shift'},
	{'seen', 'window', 'drawn', 'ahead', 'used', 'pull'})

local kinds = {}

-- After a long silence Redis itself may have been unreachable, and the other hosts may still hold
-- their shares. Grants are frozen for one lease, so that those hosts can report them.
local function freeze_after_silence(entry, idle_ms, held, round)
	if not entry.is_new and idle_ms > LEASE_MS and held > 0 then
		entry.pool.frozen_until = round.now + LEASE_MS
	end
end

local function is_frozen(pool, round)
	return round.leaving or round.frozen or round.now < pool.frozen_until
end

function kinds.total(report, terms, round)
	local entry = allocations.open(KEYS[report.key], TOTAL, round.id, round)
	local pool, per_ms = entry.pool, terms.count / terms.period_ns * 1e6
	local idle_ms = math.max(round.now - pool.refilled, 0)
	if entry.is_new then
		pool.spare = shares.WHOLE
	end
	freeze_after_silence(entry, idle_ms, report.held, round)
	shares.refill(pool, idle_ms * per_ms / math.max(terms.burst, 1))
	pool.refilled = round.now
	if allocations.notice_loss(entry, report.epoch) then
		pool.spare = 0
	end
	report.weight = round.weight
	report.want = per_ms > 0 and report.demand / 1000 / per_ms * shares.WHOLE or 0
	report.held = round.leaving and 0 or report.held
	local claim = shares.report(pool, entry.claim, report)
	local claims = allocations.survey(entry, claim, round)
	if claims then
		shares.survey(pool, claims)
	end
	local credit, short = shares.grant(pool, claim, is_frozen(pool, round))
	allocations.close(entry, not round.leaving and claim, LEASE_MS, round)
	return {epoch = pool.epoch, share = claim.granted, credit = credit, short = short}
end

-- A claim outlives its lease by a period, for the sake of what its host has used.
function kinds.portion(report, terms, round)
	local entry = allocations.open(KEYS[report.key], COUNT_SHARE, report.id, round)
	local pool, life_ms = entry.pool, LEASE_MS + report.step_ms * #report.fading
	freeze_after_silence(entry, round.now - pool.seen, report.allowance + report.used, round)
	allocations.notice_loss(entry, report.epoch)
	if round.leaving or (entry.claim.seen > 0 and entry.claim.leased <= round.now) then
		-- Force a survey, since the pool's sums are out of date for this claim.
		pool.surveyed = 0
	end
	report.weight = round.weight
	local claim = count_shares.report(pool, entry.claim, report, terms.count)
	pool.seen, claim.seen = round.now, round.now
	claim.leased = round.now + (round.leaving and 0 or LEASE_MS)
	local claims = allocations.survey(entry, claim, round)
	if claims then
		count_shares.survey(pool, claims, terms.count, round.now)
	end
	local short = not round.leaving and
		count_shares.grant(pool, claim, report.allowance, terms.count,
			is_frozen(pool, round))
	allocations.close(entry, (not round.leaving or report.used > 0) and claim, life_ms, round)
	return {epoch = pool.epoch, allowance = math.min(claim.granted, terms.count), short = short}
end

-- The first window in which grants may grow. Hosts may hold blocks of two windows, of which a new
-- allocation table knows nothing.
local function first_thawed(pool, period_ms, round)
	if round.frozen or round.now < pool.frozen_until then
		return math.floor((math.min(pool.epoch, round.now) - pool.shift) / period_ms) + 2
	end
	return 0
end

local function survey_quota(entry, claim, round)
	local claims = allocations.survey(entry, claim, round)
	if claims then
		for _, each in ipairs(claims) do
			each.silent = round.now - each.seen > LEASE_MS
		end
		quotas.survey(entry.pool, claims)
	end
end

function kinds.quota(report, terms, round)
	local entry = allocations.open(KEYS[report.key], QUOTA, report.id, round)
	local pool, period_ms = entry.pool, report.period_ns / 1e6
	if entry.is_new and report.epoch ~= 0 then
		-- The allocation table was lost. Go on with this host's numbering of the windows.
		pool.window, pool.shift = report.window, report.shift_ms
	elseif entry.is_new then
		pool.shift = math.floor(round.offset % period_ms)
	end
	local window, left_ms = steady.window(pool, period_ms, round)
	quotas.roll(pool, window)
	if report.window + 1 >= window then
		allocations.notice_loss(entry, report.epoch)
	end
	-- What the host used before it restarted is in another claim, unless that was lost.
	if report.carried_epoch == pool.epoch or report.window ~= window then
		report.carried = 0
	end
	if round.leaving then
		report.allowance, report.next_allowance, report.demand = 0, 0, 0
	end
	report.weight = round.weight
	report.demand = math.min(report.demand, terms.count * 1000 / round.interval)
	local claim = quotas.report(pool, entry.claim, report)
	claim.seen = round.now
	survey_quota(entry, claim, round)
	local allowance, next_allowance = 0, 0
	if not round.leaving and terms.period_ns == report.period_ns then
		allowance, next_allowance = quotas.grant(pool, claim, {
			count = terms.count, period_ms = period_ms, left_ms = left_ms,
			demand = report.demand, packet = report.packet,
			hosts = round.hosts, interval_ms = round.interval,
			thaws = first_thawed(pool, period_ms, round),
		})
	end
	-- The claim has a block of the next window too, which may be stretched.
	allocations.close(entry, claim, left_ms + 2 * period_ms, round)
	return {
		epoch = pool.epoch, window = window, shift_ms = pool.shift,
		left_us = math.floor(left_ms * 1000),
		allowance = math.min(math.max(allowance - report.carried, 0), terms.count),
		next_allowance = math.min(next_allowance, terms.count),
		drawn = math.min(pool.drawn, terms.count),
		short = window < first_thawed(pool, period_ms, round),
	}
end

function kinds.sources(report, _, round)
	return {debts = sources.sync(KEYS[report.key], KEYS[report.key + 1], report, round)}
end

local function answer(utc_ms)
	local request, own_terms = cjson.decode(ARGV[1]), cjson.decode(ARGV[2])
	local round = {
		utc = utc_ms, id = request.id, sequence = request.sequence,
		weight = request.weight, leaving = request.leaving, longest_life_ms = 0,
	}
	local fleet, rules = members.sync(KEYS[1], request, ARGV[2], round), {}
	for i, report in ipairs(request.rules) do
		local terms, dissent = members.strictest(own_terms[report.name],
			round.variants[report.name])
		local rule = kinds[report.kind](report, terms, round)
		rule.kind, rule.terms = report.kind, terms
		rule.dissent = dissent and {host = dissent.host, text = dissent.text}
		rules[i] = rule
	end
	-- The allocation tables' times mean nothing without the fleet's clock.
	if round.longest_life_ms > LEASE_MS then
		allocations.keep(KEYS[1], round.longest_life_ms)
	end
	return {
		cjson.encode({
			origin = fleet.origin, time_ms = math.floor(round.now),
			hosts = round.hosts, interval_ms = round.interval, lease_ms = LEASE_MS,
			namesake = fleet.namesake == request.name, rules = rules[1] and rules,
		}),
		fleet.roster,
	}
end

local function sync(utc_ms)
	local ok, result = pcall(answer, utc_ms)
	if ok then
		return result
	end
	-- The client acts on the first word of Redis's own errors, such as READONLY.
	local text = tostring(type(result) == 'table' and result.err or result)
	return redis.error_reply(text:find('^%u+ ') and text or 'ERR ' .. text)
end
