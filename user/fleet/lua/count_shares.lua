-- The arithmetic of a count that runs out or is handed back bit by bit: a sliding window, a log, or
-- connections. It is divided as in shares.lua, but in whole units. It uses no clock or key.
--
-- A claim has `held`: the most of what was `granted`, what is in force, and what its host has used.
-- So a unit goes to another host only once it is free again. The pool has the sum `held`, and
-- `owed`: what hosts lack of their fair parts, rounded down. The units that rounding leaves go to
-- whoever asks while they are not owed.
local count_shares = {}

-- What idle hosts keep between them under contention, rounded down.
local IDLE_FRACTION = 1 / 100

local function wanted_count(pool, claim, count)
	return math.max(claim.want, math.floor(count * IDLE_FRACTION / math.max(pool.hosts, 1)))
end

-- The fair part, rounded down and up.
local function fair_count(pool, claim, count)
	local fair = math.min(wanted_count(pool, claim, count), pool.level * claim.weight) +
		pool.surplus * claim.weight
	return math.floor(fair + 1e-6), math.ceil(fair - 1e-6)
end

-- Recomputes the pool's sums. A host whose lease has expired still holds what is left of its usage;
-- claim.fading has that amount for each `step` of time since it was last seen.
function count_shares.survey(pool, claims, count, now)
	local live, lingering = {}, 0
	for _, claim in ipairs(claims) do
		if claim.leased > now then
			live[#live + 1] = claim
		else
			local steps = math.floor(math.max(now - claim.seen, 0) / claim.step)
			lingering = lingering + (claim.fading[steps + 1] or 0)
		end
	end
	pool.hosts, pool.held, pool.owed = #live, lingering, 0
	pool.level, pool.surplus = shares.divide(math.max(count - lingering, 0), live,
		function(claim) return wanted_count(pool, claim, count) end)
	for _, claim in ipairs(live) do
		pool.held = pool.held + claim.held
		pool.owed = pool.owed + math.max(fair_count(pool, claim, count) - claim.held, 0)
	end
end

-- Reserves what a host has in force and has used. Returns its new claim.
function count_shares.report(pool, old, report, count)
	local claim = {
		step = report.step_ms, fading = report.fading, weight = report.weight,
		want = math.min(math.max(report.want, report.used), count),
		granted = math.min(old.granted, report.allowance),
		held = math.max(report.allowance, report.used),
	}
	pool.held = math.max(pool.held - old.held, 0) + claim.held
	return claim
end

-- Sets claim.granted. Returns whether more is due to the host, and may be free soon.
function count_shares.grant(pool, claim, in_force, count, frozen)
	local least, most = fair_count(pool, claim, count)
	local owed = math.max(least - claim.held, 0)
	local room = math.max(count - (pool.held - claim.held), 0)
	local unowed = room - math.max(pool.owed - owed, 0)
	local share = math.min(math.max(unowed, least), most, math.max(room, claim.granted))
	if frozen then
		share = math.min(in_force, math.max(room, most))
	elseif in_force <= room and math.abs(share - in_force) < share * MIN_CHANGE and
		share < count then
		share = in_force
	end
	local growth = math.max(share - claim.held, 0)
	claim.granted, claim.held, pool.held = share, claim.held + growth, pool.held + growth
	pool.owed = math.max(pool.owed - math.min(owed, growth), 0)
	return share < least * 0.9
end
