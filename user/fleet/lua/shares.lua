-- The arithmetic of a total rate: weighted max-min fair parts of a whole. It uses no clock or key.
--
-- A claim has `want` and `weight`, the share last `granted`, and `held`: the larger of that and
-- what its host says is in force. No grant takes what another claim holds, so a share moves only
-- after its owner has confirmed that it shrank. The pool has the sum `held`, the water `level` and
-- the `surplus` for each unit of weight, and the `spare` burst that no host's bucket has.
local shares = {WHOLE = 2 ^ 30}

-- Kept back for a host that joins.
local RESERVE = shares.WHOLE / 1024

-- What idle hosts keep between them under contention.
local IDLE_PART = shares.WHOLE / 100

-- A share that would change by less than this fraction stays as it is.
local MIN_CHANGE = 1 / 256

local function wanted(pool, claim)
	return math.max(claim.want, IDLE_PART / pool.claims)
end

-- Divides `left`. Returns the water level, and the surplus for each unit of weight. If all get what
-- they want, the level is `left`.
function shares.divide(left, claims, want_of)
	local whole, weights, levels, weight_at = left, 0, {}, {}
	for _, claim in ipairs(claims) do
		local level = want_of(claim) / claim.weight
		if not weight_at[level] then
			levels[#levels + 1] = level
		end
		weight_at[level] = (weight_at[level] or 0) + claim.weight
		weights = weights + claim.weight
	end
	table.sort(levels)
	local unsatisfied = weights
	for _, level in ipairs(levels) do
		if level * unsatisfied >= left then
			return left / unsatisfied, 0
		end
		left, unsatisfied = left - level * weight_at[level], unsatisfied - weight_at[level]
	end
	return whole, left / math.max(weights, 1)
end

function shares.survey(pool, claims)
	pool.level, pool.surplus = shares.divide(shares.WHOLE - (#claims > 1 and RESERVE or 0),
		claims, function(claim) return wanted(pool, claim) end)
	pool.held = 0
	for _, claim in ipairs(claims) do
		pool.held = pool.held + claim.held
	end
end

local function unheld(pool)
	return math.max(shares.WHOLE - pool.held, 0)
end

-- The unheld part earns burst as a host's share would. `bursts` is how many bursts the whole rate
-- has earned since the last refill.
function shares.refill(pool, bursts)
	pool.spare = math.min(pool.spare + unheld(pool) * bursts, unheld(pool))
end

-- Reserves what a host has in force, and the burst that it gave up. Returns its new claim.
function shares.report(pool, old, report)
	pool.held = math.max(pool.held - old.held, 0) + report.held
	pool.spare = pool.spare + report.released
	return {
		want = math.min(report.want, shares.WHOLE),
		weight = report.weight,
		granted = math.min(old.granted, report.held),
		held = report.held,
	}
end

-- Sets claim.granted. Returns the burst that comes with it, and whether more is due to the host.
function shares.grant(pool, claim, frozen)
	local in_force = claim.held
	local left_by_others = shares.WHOLE - (pool.held - in_force)
	local room = math.max(left_by_others, claim.granted)
	local fair = math.floor(math.min(wanted(pool, claim), pool.level * claim.weight) +
		pool.surplus * claim.weight)
	local share = math.min(fair, room)
	if frozen then
		-- While frozen no other host may grow, so this one gives up only what is held
		-- twice.
		share = math.min(in_force, math.max(left_by_others, fair))
	elseif in_force <= room and math.abs(share - in_force) < share * MIN_CHANGE and
		share < shares.WHOLE then
		share = in_force
	end
	local growth = math.max(share - in_force, 0)
	local credit = math.floor(math.min(pool.spare, growth))
	claim.granted, claim.held, pool.held = share, in_force + growth, pool.held + growth
	pool.spare = math.min(pool.spare - credit, unheld(pool))
	return credit, share < fair * 0.9
end
