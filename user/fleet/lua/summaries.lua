-- The hosts' summaries for `status --fleet` and its like. A host makes one only when another has
-- asked. A summary's text is opaque here.
--
-- ARGV[1] names one of the operations below, which gets the rest as its arguments.
local KEEP_MS, QUESTION_MS, HEARTBEAT_LOST_MS = 3600000, 5000, 5000
local MAX_HOSTS, MAX_NAME_BYTES, MAX_TEXT_BYTES = 500, 256, 65536
local NONE = -1
local MEMBER_NAME = 5 -- its place in a claim of members.lua

local time = redis.call('TIME')
local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)
local operations = {}

local function whole(number)
	return string.format('%.0f', number)
end

local function number_in(text)
	return text and #text <= 15 and tonumber(text:match('^%d+$') or '') or nil
end

-- Nothing here is worth keeping, so a key of the wrong type is replaced.
local function call(command, key, ...)
	local reply = redis.pcall(command, key, ...)
	if type(reply) ~= 'table' or not reply.err then
		return reply
	elseif reply.err:find('WRONGTYPE', 1, true) then
		redis.call('DEL', key)
	end
	return redis.call(command, key, ...)
end

-- The hosts that have sent a heartbeat, by id. Forgets those that have long been silent.
local function read_hosts(key)
	local stored, hosts = call('HGETALL', key), {}
	for i = 1, #stored, 2 do
		local seen, name = stored[i + 1]:match('^(%d+) (.*)$')
		local seen_ms = number_in(seen)
		if seen_ms and math.abs(now_ms - seen_ms) < KEEP_MS then
			hosts[stored[i]] = {name = name, silent_ms = math.max(now_ms - seen_ms, 0)}
		else
			call('HDEL', key, stored[i])
		end
	end
	return hosts
end

-- A member that syncs but sends no heartbeat runs weir 0.1.0.
local function add_members(hosts, key)
	local stored = redis.pcall('HGETALL', key)
	for i = 1, #stored, 2 do
		local ok, claim = pcall(cmsgpack.unpack, stored[i + 1])
		local name = ok and type(claim) == 'table' and claim[MEMBER_NAME]
		local known = hosts[stored[i]]
		if type(name) == 'string' and (not known or known.silent_ms > HEARTBEAT_LOST_MS) then
			hosts[stored[i]] = {name = name, silent_ms = NONE}
		end
	end
end

-- KEYS: hosts, questions. Replies with the number of each view's open question, or 0.
function operations.heartbeat(id, name, ...)
	if call('HSET', KEYS[1], id, whole(now_ms) .. ' ' .. name) == 1 then
		read_hosts(KEYS[1])
	end
	call('PEXPIRE', KEYS[1], KEEP_MS)
	local questions = call('HMGET', KEYS[2], ...)
	for i = 1, #questions do
		questions[i] = number_in(questions[i]) or 0
	end
	return questions
end

-- KEYS: hosts, questions, members. Replies with the question's number and the count of hosts, and
-- then with id, name and time of silence for each host.
function operations.ask(view)
	local last = number_in(call('HGET', KEYS[2], view)) or 0
	local question = last >= now_ms and last < now_ms + QUESTION_MS and last + 1 or now_ms
	local hosts, ids = read_hosts(KEYS[1]), {}
	call('HSET', KEYS[2], view, whole(question))
	call('PEXPIRE', KEYS[2], QUESTION_MS)
	add_members(hosts, KEYS[3])
	for id in pairs(hosts) do
		ids[#ids + 1] = #id == 16 and id:match('^%x+$') or nil
	end
	table.sort(ids)
	local reply = {question, #ids}
	for i = 1, math.min(#ids, MAX_HOSTS) do
		reply[#reply + 1] = ids[i]
		reply[#reply + 1] = hosts[ids[i]].name:sub(1, MAX_NAME_BYTES)
		reply[#reply + 1] = hosts[ids[i]].silent_ms
	end
	return reply
end

-- KEYS: the summary.
function operations.publish(question, text)
	call('HSET', KEYS[1], 'question', question, 'made', whole(now_ms), 'text', text)
	return call('PEXPIRE', KEYS[1], KEEP_MS)
end

-- KEYS: summaries. Replies with id, question, age and text for each that answers the question
-- `least` or a later one. A text that is too long comes as an empty one.
function operations.fetch(least, ...)
	local ids, reply = {...}, {}
	for i, key in ipairs(KEYS) do
		local stored = call('HMGET', key, 'question', 'made')
		local question, made_ms = number_in(stored[1]), number_in(stored[2])
		if question and made_ms and question >= tonumber(least) then
			local fits = call('HSTRLEN', key, 'text') <= MAX_TEXT_BYTES
			reply[#reply + 1] = ids[i]
			reply[#reply + 1] = question
			reply[#reply + 1] = math.max(now_ms - made_ms, 0)
			reply[#reply + 1] = fits and call('HGET', key, 'text') or ''
		end
	end
	return reply
end

return operations[ARGV[1]](unpack(ARGV, 2))
