-- The only clock that hosts share. Tests put their own in place of this file.
local time = redis.call('TIME')
return sync(time[1] * 1000 + time[2] / 1000)
