-- Reads or writes the fleet's change log: the latest record for each key, such as "ban 192.0.2.1".
-- A record's text is opaque here. Each write gives its key a new position, so a host asks only for
-- what is past the position that it has read.
--
-- A record that only tells of a removal is spare. When the log is full, the oldest spare records go, and
-- `floor` rises to their position. A host that has not read that far is told of the gap, and reads all again.
--
-- ARGV: epoch, position, and the host's estimate of the time or 0. A read adds the position at which the
-- host began to read all again, or 0. A write adds its deadline, and then for each record its key, text,
-- expiry time, and the time from which it is spare or 0.
--
-- Reply: verdict, time, epoch, position. A read adds key and text for each record.
local head, texts, order, ends, spare = unpack(KEYS)
local DONE, MORE, BEHIND, FULL, LATE, GAP = 0, 1, 2, 3, 4, 5
local MAX_RECORDS, MAX_KEY_BYTES, MAX_TEXT_BYTES = 200000, 160, 8192
local PAGE_RECORDS, PAGE_BYTES = 1000, 262144
local MOST_SWEPT = 2000
local LEAST_STEP_MS = 500

local function whole(number)
	return string.format('%.0f', number)
end

local function is_sane(number, bits)
	return number and number >= 0 and number < 2 ^ bits
end

local time = redis.call('TIME')
local now_us = time[1] * 1000000 + time[2]
local clock_ms = math.floor(now_us / 1000)
local their_epoch, their_position = tonumber(ARGV[1]), tonumber(ARGV[2])
local their_ms = tonumber(ARGV[3])
local stored = redis.call('HMGET', head, 'epoch', 'position', 'ahead', 'floor')
local epoch, position = tonumber(stored[1] or 0), tonumber(stored[2] or 0)
local ahead_ms, floor = tonumber(stored[3] or 0), tonumber(stored[4] or 0)

if not (is_sane(epoch, 52) and is_sane(position, 52) and is_sane(ahead_ms, 48) and
	is_sane(floor, 52)) then
	return redis.error_reply('ERR ' .. head .. ' holds junk')
end

-- A new epoch makes every host read all, and put back what is missing.
local count = redis.call('HLEN', texts)
if count ~= redis.call('ZCARD', order) or count ~= redis.call('ZCARD', ends) or
	(count == 0) ~= (epoch == 0) then
	redis.call('DEL', head, texts, order, ends, spare)
	epoch, position, count, floor = 0, 0, 0, 0
elseif epoch > 0 and epoch == their_epoch and position < their_position then
	epoch, floor = math.max(now_us, epoch + 1), 0
	redis.call('HSET', head, 'epoch', whole(epoch), 'floor', 0)
end

-- A step back of Redis's clock is cancelled out, or a change would outlast its deadline. Hosts
-- report the time, so the correction survives a loss of data. The write may fail, since a Redis
-- that takes no writes must still answer a read.
if their_ms > clock_ms + ahead_ms + LEAST_STEP_MS and is_sane(their_ms, 48) then
	ahead_ms = their_ms - clock_ms
	if count > 0 then
		redis.pcall('HSET', head, 'ahead', whole(ahead_ms))
	end
end
local now_ms = clock_ms + ahead_ms

local function read()
	local from = epoch == their_epoch and their_position or 0
	local reply, bytes = {DONE, now_ms, epoch, position}, 0

	if from >= position then
		return reply
	elseif epoch == their_epoch and floor > math.max(from, tonumber(ARGV[4]) or 0) then
		return {GAP, now_ms, epoch, position}
	end
	local found = redis.call('ZRANGEBYSCORE', order, '(' .. whole(from), whole(position),
		'WITHSCORES', 'LIMIT', 0, PAGE_RECORDS)
	for i = 1, #found, 2 do
		local log_key = found[i]
		local text = redis.call('HSTRLEN', texts, log_key) <= MAX_TEXT_BYTES and
			redis.call('HGET', texts, log_key) or ''

		reply[#reply + 1] = log_key:sub(1, MAX_KEY_BYTES)
		reply[#reply + 1] = text
		bytes = bytes + #log_key + #text
		if bytes >= PAGE_BYTES or i + 1 == 2 * PAGE_RECORDS then
			reply[1], reply[4] = MORE, math.ceil(found[i + 1])
			break
		end
	end
	return reply
end

-- A member of `spare` is a position and a key. So it is void if weir 0.1, which knows nothing of
-- `spare`, has replaced the record since.
local function forget_spare(log_key)
	local written = tonumber(redis.call('ZSCORE', order, log_key))

	if written then
		redis.call('ZREM', spare, whole(written) .. ' ' .. log_key)
	end
end

local function forget(log_key)
	forget_spare(log_key)
	count = count - redis.call('HDEL', texts, log_key)
	redis.call('ZREM', order, log_key)
	redis.call('ZREM', ends, log_key)
end

local function oldest(set, most)
	return redis.call('ZRANGEBYSCORE', set, '-inf', whole(now_ms), 'LIMIT', 0, most)
end

local function sweep()
	for _, log_key in ipairs(oldest(ends, MOST_SWEPT)) do
		forget(log_key)
	end
end

-- Twice a batch, so that there is room even if some of them are about to be replaced.
local function evict()
	for _, member in ipairs(oldest(spare, 2 * PAGE_RECORDS)) do
		local written, log_key = member:match('^(%d+) (.*)$')

		redis.call('ZREM', spare, member)
		if written and tonumber(redis.call('ZSCORE', order, log_key)) == tonumber(written) then
			floor = math.max(floor, tonumber(written))
			forget(log_key)
		end
	end
	redis.call('HSET', head, 'floor', whole(floor))
end

-- The keys last as long as the change that lasts longest.
local function set_expiry()
	local last_ms = tonumber(redis.call('ZRANGE', ends, -1, -1, 'WITHSCORES')[2])

	for _, key in ipairs(KEYS) do
		if last_ms < 2 ^ 52 then
			redis.call('PEXPIREAT', key, whole(last_ms - ahead_ms))
		else
			redis.call('PERSIST', key)
		end
	end
end

-- Writes all the records or none, and overwrites only records that the host has seen.
local function write()
	local added = 0

	if now_ms > tonumber(ARGV[4]) then
		return LATE
	elseif epoch ~= their_epoch then
		return BEHIND
	end
	sweep()
	for i = 5, #ARGV, 4 do
		local written = tonumber(redis.call('ZSCORE', order, ARGV[i]))

		if not written then
			added = added + 1
		elseif written > their_position and written <= position then
			return BEHIND
		end
	end
	if count + added > MAX_RECORDS then
		evict()
	end
	if count + added > MAX_RECORDS then
		return FULL
	end
	-- Positions follow the clock, so that none is used again after Redis has lost some.
	epoch, position = epoch > 0 and epoch or now_us, math.max(position, now_us)
	for i = 5, #ARGV, 4 do
		position = position + 1
		forget_spare(ARGV[i])
		if ARGV[i + 3] ~= '0' then
			redis.call('ZADD', spare, ARGV[i + 3], whole(position) .. ' ' .. ARGV[i])
		end
		redis.call('HSET', texts, ARGV[i], ARGV[i + 1])
		redis.call('ZADD', order, whole(position), ARGV[i])
		redis.call('ZADD', ends, ARGV[i + 2], ARGV[i])
	end
	redis.call('HSET', head, 'epoch', whole(epoch), 'position', whole(position), 'ahead',
		whole(ahead_ms))
	set_expiry()
	return DONE
end

if #ARGV <= 4 then
	return read()
end
return {write(), now_ms, epoch, position}
