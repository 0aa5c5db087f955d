-- An allocation table records how one limit is divided among hosts. It is a Redis hash with a claim
-- for each host, and a pool that holds their sums. A sync reads only the pool and its own claim.
-- All claims are read (a survey) once an interval, or at every sync if there are few.
local allocations = {}

local LEASE_MS = 3000
local IDLE_KEY_MS = 60000
local FEW_CLAIMS = 16
local POOL = '*'
local TEXT_FIELDS = {name = true, terms = true, roster = true, variants = true, namesake = true}
local LIST_FIELDS = {fading = true, ends = true, amounts = true}
-- These come last, and are 0 in a record that ends before them.
local OPTIONAL_FIELDS = {origin = true, time = true, read = true, shift = true}

local function refuse(key, what)
	error('WEIR the key ' .. key .. ' ' .. what ..
		'; delete it, or choose another redis.prefix', 0)
end

local function call(command, key, ...)
	local reply = redis.pcall(command, key, ...)
	if type(reply) == 'table' and reply.err then
		if reply.err:find('WRONGTYPE', 1, true) then
			refuse(key, 'has the wrong type')
		end
		error(reply.err, 0)
	end
	return reply
end

-- Records are stored as MessagePack, since numbers in text would keep only 14 digits.
local function encode(fields, record)
	local values = {}
	for i, field in ipairs(fields) do
		values[i] = record[field]
	end
	return cmsgpack.pack(values)
end

local function is_amount(value)
	return type(value) == 'number' and value >= 0 and value < 2 ^ 63
end

local function is_list(value)
	local ok = type(value) == 'table'
	for i = 1, ok and #value or 0 do
		ok = ok and is_amount(value[i])
	end
	return ok
end

local function decode(key, fields, packed)
	local ok, values = pcall(cmsgpack.unpack, packed)
	local record = {}
	ok = ok and type(values) == 'table' and #values <= #fields
	for i = 1, #fields do
		local field, value = fields[i], ok and values[i]
		if value == nil and OPTIONAL_FIELDS[field] then
			value = 0
		elseif TEXT_FIELDS[field] then
			ok = type(value) == 'string'
		elseif LIST_FIELDS[field] then
			ok = is_list(value)
		else
			ok = is_amount(value)
		end
		record[field] = value
	end
	if not ok then
		refuse(key, 'holds junk')
	end
	return record
end

local function blank(fields)
	local record = {}
	for _, field in ipairs(fields) do
		record[field] = TEXT_FIELDS[field] and '' or LIST_FIELDS[field] and {} or 0
	end
	return record
end

-- The fields of an allocation table's pool and claims, beside those that all have.
function allocations.layout(pool, claim)
	return {
		pool = {'epoch', 'frozen_until', 'surveyed', 'claims', unpack(pool)},
		claim = {'expires', 'sequence', unpack(claim)},
	}
end

-- Reads the pool and this host's claim. In the result, `claim` is blank if the host has none yet.
function allocations.read(key, layout, id)
	local stored = call('HMGET', key, POOL, id)
	local entry = {key = key, layout = layout, id = id, is_new = not stored[1]}
	entry.pool = stored[1] and decode(key, layout.pool, stored[1]) or blank(layout.pool)
	entry.claim = stored[2] and decode(key, layout.claim, stored[2]) or blank(layout.claim)
	entry.is_new_claim = not stored[2]
	return entry
end

-- Counts a new host in the pool, and refuses a request that is repeated or out of order.
function allocations.enter(entry, round)
	if entry.is_new then
		entry.pool.epoch = math.floor(round.now)
	end
	-- If the fleet's clock restarted at an earlier time, a freeze still ends within a lease.
	entry.pool.frozen_until = math.min(entry.pool.frozen_until, round.now + LEASE_MS)
	if entry.is_new_claim then
		entry.pool.claims = entry.pool.claims + 1
	elseif entry.claim.expires > round.now and entry.claim.sequence >= round.sequence then
		error('WEIR a request came twice, or after a later one', 0)
	end
	return entry
end

function allocations.open(key, layout, id, round)
	return allocations.enter(allocations.read(key, layout, id), round)
end

-- If a host reports another epoch, Redis has lost the table. Shares are then frozen for one lease,
-- so that all hosts can report what they hold.
function allocations.notice_loss(entry, epoch)
	local pool = entry.pool
	local lost = epoch ~= 0 and epoch ~= pool.epoch
	if lost then
		pool.frozen_until = math.max(pool.frozen_until, pool.epoch + LEASE_MS)
	end
	return lost
end

-- All claims that have not expired, with `own` for this host's; nil if no survey is due.
function allocations.survey(entry, own, round)
	local pool = entry.pool
	if pool.claims > FEW_CLAIMS and math.abs(round.now - pool.surveyed) < round.interval then
		return nil
	end
	local stored, claims = call('HGETALL', entry.key), {own}
	for i = 1, #stored, 2 do
		if stored[i] ~= POOL and stored[i] ~= entry.id then
			local claim = decode(entry.key, entry.layout.claim, stored[i + 1])
			if claim.expires > round.now then
				claims[#claims + 1] = claim
			else
				call('HDEL', entry.key, stored[i])
			end
		end
	end
	pool.surveyed, pool.claims = round.now, #claims
	return claims
end

function allocations.keep(key, life_ms)
	call('PEXPIRE', key, string.format('%d', life_ms + IDLE_KEY_MS))
end

-- Stores the pool, and the claim for `life_ms`. With no claim, the host's is removed.
function allocations.close(entry, claim, life_ms, round)
	local key, layout = entry.key, entry.layout
	if claim then
		claim.expires, claim.sequence = round.now + life_ms, round.sequence
		call('HSET', key, POOL, encode(layout.pool, entry.pool), entry.id,
			encode(layout.claim, claim))
	else
		call('HSET', key, POOL, encode(layout.pool, entry.pool))
		call('HDEL', key, entry.id)
	end
	allocations.keep(key, life_ms)
	round.longest_life_ms = math.max(round.longest_life_ms, life_ms)
end
