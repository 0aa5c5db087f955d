-- The fleet's members, the limit that each has for each fleet rule (its `terms`), and the fleet's
-- time.
local members = {}

local MEMBERS = allocations.layout({'roster', 'variants', 'namesake', 'origin', 'time', 'read'},
	{'joined', 'weight', 'name', 'terms'})
local MAX_LISTED = 64

-- A new fleet grants nothing for this long. If Redis has only lost its data, the hosts that hold
-- shares report them meanwhile.
local NEW_FLEET_MS = 250

local function slower(a, b)
	return a.count / a.period_ns < b.count / b.period_ns
end

-- Whether to keep this variant of a rule. Two are enough to show every host that they disagree; a
-- further one matters only if it is stricter.
local function matters(variants, terms)
	local slowest, smallest = true, true
	for _, other in ipairs(variants) do
		if other.digest == terms.digest then
			return false
		elseif other.class == terms.class then
			slowest = slowest and slower(terms, other)
			smallest = smallest and terms.burst < other.burst
		end
	end
	return #variants < 2 or slowest or smallest
end

local function disputes(claims)
	local seen, variants, disputed = {}, {}, {}
	for _, claim in ipairs(claims) do
		if not seen[claim.terms] then
			seen[claim.terms] = true
			for rule, terms in pairs(cjson.decode(claim.terms)) do
				local list = variants[rule] or {}
				if matters(list, terms) then
					terms.host = claim.name
					list[#list + 1] = terms
				end
				variants[rule], disputed[rule] = list, list[2] and list
			end
		end
	end
	return disputed
end

-- Whether two claims were renewed at the same time, and so are two hosts. A host that has rebooted
-- leaves an old claim with its name, but does not renew it.
local function overlap(a, b)
	return math.min(a.expires, b.expires) - LEASE_MS > math.max(a.joined, b.joined)
end

local function survey(entry, claims)
	local pool, roster, named = entry.pool, {}, {}
	pool.namesake = ''
	for i, claim in ipairs(claims) do
		if named[claim.name] and overlap(claim, named[claim.name]) then
			pool.namesake = claim.name
		end
		named[claim.name] = claim
		if i <= MAX_LISTED then
			roster[i] = {name = claim.name, weight = claim.weight}
		end
	end
	local ok, disputed = pcall(disputes, claims)
	if not ok then
		refuse(entry.key, 'holds junk')
	end
	pool.roster, pool.variants = cjson.encode(roster), cjson.encode(disputed)
end

-- 2,000 syncs a second are a small part of what one Redis can do.
local function interval_ms(hosts)
	return math.min(math.max(100, math.floor(hosts / 2)), 750)
end

-- Renews this host's membership, and completes `round` with what holds for the whole fleet.
function members.sync(key, request, terms, round)
	local entry = allocations.read(key, MEMBERS, request.id)
	local pool = entry.pool
	round.offset = steady.advance(pool, round.utc, request.clock)
	round.now = pool.time
	allocations.enter(entry, round)
	local claim = {
		expires = round.now + LEASE_MS,
		joined = entry.claim.joined > 0 and entry.claim.joined or round.now,
		weight = request.weight,
		name = request.name,
		terms = terms,
	}
	if entry.is_new then
		pool.frozen_until = round.now + NEW_FLEET_MS
	end
	round.interval = interval_ms(pool.claims)
	local claims = allocations.survey(entry, claim, round)
	if claims then
		survey(entry, claims)
	end
	local ok, variants = pcall(cjson.decode, pool.variants)
	if not ok or type(variants) ~= 'table' then
		refuse(key, 'holds junk')
	end
	allocations.close(entry, not request.leaving and claim, LEASE_MS, round)
	round.hosts, round.variants = pool.claims, variants
	round.frozen = round.now < pool.frozen_until
	return pool
end

-- Returns the lowest rate and burst among the hosts whose rule is of the same class, and the
-- variant of one host that disagrees.
function members.strictest(own, variants)
	local terms = {count = own.count, period_ns = own.period_ns, burst = own.burst}
	local dissent
	for _, other in ipairs(variants or {}) do
		if other.digest ~= own.digest then
			dissent = dissent or other
		end
		if other.class == own.class then
			if slower(other, terms) then
				terms.count, terms.period_ns = other.count, other.period_ns
				dissent = other
			end
			terms.burst = math.min(terms.burst, other.burst)
		end
	end
	return terms, dissent
end
