-- Append steps to one shard's histories, and advance its marks.
--
-- KEYS  the shard's marks, its standings, then one history a user
-- ARGV  1  expiry in ms
--       2  the header of a new history
--       3  for each user: the history's length as read, the standing as read, the steps to add
--       4… for each partition: its name, the least its mark can be, its new mark

local DONE, STALE, BEHIND = 0, 1, 2
local marks, standings = KEYS[1], KEYS[2]
local expiry_ms, header, users = ARGV[1], ARGV[2], ARGV[3]

local advanced = {}
for i = 4, #ARGV, 3 do
  local mark = tonumber(redis.call('HGET', marks, ARGV[i]) or 0)
  if mark < tonumber(ARGV[i + 1]) then return BEHIND end
  if mark < tonumber(ARGV[i + 2]) then
    table.insert(advanced, ARGV[i])
    table.insert(advanced, ARGV[i + 2])
  end
end

local outcome, at = DONE, 1
local any_standing = redis.call('EXISTS', standings) == 1
for i = 3, #KEYS do
  local key, length, standing, steps = KEYS[i]
  length, standing, steps, at = struct.unpack('<I4I4c0I4c0', users, at)
  if any_standing and (redis.call('HGET', standings, key) or '') ~= standing then
    outcome = STALE
  elseif length > 0 or not redis.call('SET', key, header .. steps, 'PX', expiry_ms, 'NX') then
    -- Steps are sorted when read, so appends commute: a racing one costs a second look, no more.
    local grown = redis.call('APPEND', key, steps)
    if grown ~= length + #steps then outcome = STALE end
    if grown == #steps then
      redis.call('SET', key, header .. steps, 'PX', expiry_ms)
    else
      redis.call('PEXPIRE', key, expiry_ms)
    end
  end
end

if outcome == DONE and #advanced > 0 then redis.call('HSET', marks, unpack(advanced)) end
return outcome
