-- Append steps to one shard's histories, and advance its marks.
--
-- KEYS  the shard's marks, its standings, then one history a user
-- ARGV  1  expiry in ms
--       2  the header of a new history
--       3  for each user: the history's length as read, the standing as read, and the steps to
--          add, which follow a header if there was no history
--       4  three lists in MessagePack: partitions' names, the least their marks can be, their new marks

local DONE, STALE, BEHIND = 0, 1, 2
local marks, standings = KEYS[1], KEYS[2]
local expiry_ms, header, users = ARGV[1], ARGV[2], ARGV[3]

local partitions, least, new = unpack(cmsgpack.unpack(ARGV[4]))
local advanced = {}
for i, mark in ipairs(#partitions > 0 and redis.call('HMGET', marks, unpack(partitions)) or {}) do
  mark = tonumber(mark or 0)
  if mark < least[i] then return BEHIND end
  if mark < new[i] then
    table.insert(advanced, partitions[i])
    table.insert(advanced, string.format('%d', new[i]))
  end
end

local outcome, at = DONE, 1
local any_standing = redis.call('EXISTS', standings) == 1
-- Given a duration, Redis would rewrite every command with this time for its replicas.
local expires_at = string.format('%d', redis.call('TIME')[1] * 1000 + expiry_ms)
local call, unpack_user = redis.call, struct.unpack
for i = 3, #KEYS do
  local key, length, standing, steps = KEYS[i]
  length, standing, steps, at = unpack_user('<I4I4c0I4c0', users, at)
  if any_standing and (call('HGET', standings, key) or '') ~= standing then
    outcome = STALE
  elseif length == 0 then
    if not call('SET', key, steps, 'PXAT', expires_at, 'NX') then
      -- This fails on a key of another type, which reads as absent and so would be stale for ever.
      call('STRLEN', key)
      outcome = STALE
    end
  else
    -- Steps are sorted when read, so appends commute: a racing one costs a second look, no more.
    local grown = call('APPEND', key, steps)
    if grown ~= length + #steps then outcome = STALE end
    if grown == #steps then call('SET', key, header .. steps) end
    call('PEXPIREAT', key, expires_at)
  end
end

if outcome == DONE and #advanced > 0 then redis.call('HSET', marks, unpack(advanced)) end
return outcome
