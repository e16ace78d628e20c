-- Adds events in one step. Each user's are one text, with an event a line.
local by_user, order, digests = unpack(KEYS)
local events, most_of_a_user, most_in_all = cjson.decode(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])

local function lines_of(user)
  local lines = {}
  for line in string.gmatch(redis.call("HGET", by_user, user) or "", "[^\n]+") do
    table.insert(lines, line)
  end
  return lines
end

local function keep(user, lines, first)
  if first > #lines then
    redis.call("HDEL", by_user, user)
  else
    redis.call("HSET", by_user, user, table.concat(lines, "\n", first))
  end
end

local added = 0
for _, event in ipairs(events) do
  local user, line, digest = unpack(event)
  if digest == "" or redis.call("SADD", digests, digest) == 1 then
    local lines = lines_of(user)
    table.insert(lines, line)
    keep(user, lines, math.max(1, #lines - most_of_a_user + 1))
    redis.call("RPUSH", order, cjson.encode(event))
    added = added + 1
  end
end

while redis.call("LLEN", order) > most_in_all do
  local user, line, digest = unpack(cjson.decode(redis.call("LPOP", order)))
  local lines = lines_of(user)
  if lines[1] == line then
    keep(user, lines, 2)
  end
  redis.call("SREM", digests, digest)
end
return added
