-- The fleet's time: Redis's clock, with its steps taken out. This file calls no Redis command.
--
-- A clock has the `time` at the last sync, what Redis's clock `read` then, and an `origin` that
-- tells it from any other fleet's. Each host sends an estimate of the time, from its boot clock.
-- That tells a step from a long silence, and restores the time if Redis loses its data.
local steady = {}

-- Redis's clock has stepped if it is this far from the time that is known, which lags by the trips
-- of an answer and a request.
local BEHIND_MS, AHEAD_MS = 200, 800

-- Steps are taken out in whole grains, to end at most this far behind the time that is known. So if
-- a request that was held up is taken for a step forward, the next one undoes that exactly.
local GRAIN_MS, SHORT_MS = 250, 50

-- Moves the clock on to Redis's `utc_ms`. Returns how far the fleet's time is ahead of that.
function steady.advance(clock, utc_ms, estimate)
	local offset = math.floor(clock.time - clock.read + 0.5)
	if clock.origin == 0 then
		clock.origin = estimate and estimate.origin or math.floor(utc_ms)
	end
	local has_estimate = estimate and estimate.origin == clock.origin
	local known = math.max(clock.time, has_estimate and estimate.time_ms or 0)
	local ahead = utc_ms + offset - known
	if ahead < -BEHIND_MS or (has_estimate and ahead > AHEAD_MS) then
		offset = offset - math.floor((ahead + SHORT_MS) / GRAIN_MS) * GRAIN_MS
	end
	clock.time, clock.read = utc_ms + offset, utc_ms
	return offset
end

-- The number of the window that is open, and the time left of it. Window n ends at
-- (n + 1) * period_ms + pool.shift. One that opens off UTC's edges is stretched to end on one.
function steady.window(pool, period_ms, round)
	local window = math.floor((round.now - pool.shift) / period_ms)
	if window + 1 == pool.window then
		window = pool.window
	elseif window ~= pool.window then
		local stretch = (round.offset - pool.shift) % period_ms
		-- A period need not be whole milliseconds, so the remainder need not be exact.
		if math.min(stretch, period_ms - stretch) > 1 then
			pool.shift = pool.shift + math.floor(stretch)
		end
	end
	return window, (window + 1) * period_ms + pool.shift - round.now
end
