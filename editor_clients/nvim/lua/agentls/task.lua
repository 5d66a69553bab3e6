--- Coroutines, so that code which waits for the daemon or the user reads top to bottom.
local remedies = require("agentls.remedies")
local signal = require("agentls.signal")

local M = {}

---@class agentls.Failure
---@field type string
---@field message string
---@field remedies? { action: string, label: string }[]

--- Ends the task with a sentence for the user, where a plain `error` is a bug and shows its trace.
function M.fail(message, type)
  error({ message = message, type = type or "editor" })
end

--- Calls `start(done)` and waits until `done` is called; returns what it was called with.
function M.await(start)
  local thread = assert(coroutine.running(), "not in a task")
  local results, suspended
  start(function(...)
    if results then
      return
    end
    results = { n = select("#", ...), ... }
    if suspended then
      assert(coroutine.resume(thread))
    end
  end)
  if not results then
    suspended = true
    coroutine.yield()
  end
  return unpack(results, 1, results.n)
end

function M.sleep(milliseconds)
  M.await(function(done)
    vim.defer_fn(done, milliseconds)
  end)
end

--- Like pcall, but only for failures: bugs go on up.
---@return any result
---@return agentls.Failure?
function M.try(work, ...)
  local ok, result = xpcall(work, debug.traceback, ...)
  if ok then
    return result
  elseif type(result) == "table" then
    return nil, result
  end
  error(result, 0)
end

local function start(report, work, ...)
  coroutine.wrap(function(...)
    local ok, problem = xpcall(work, debug.traceback, ...)
    if not ok and type(problem) == "table" then
      report(problem)
    elseif not ok then
      vim.notify("agentls: " .. problem, vim.log.levels.ERROR)
    end
  end)(...)
end

--- Runs what the user asked for. A failure is shown.
function M.run(work, ...)
  start(function(failure)
    -- Scheduled: inside a command, an error message would abort it with a trace.
    vim.schedule(function()
      local message = remedies.explain(failure)
      signal.emit("notified", message, vim.log.levels.ERROR)
      vim.notify("agentls: " .. message, vim.log.levels.ERROR)
    end)
  end, work, ...)
end

--- Runs what nobody asked for. A failure is dropped: the next thing that the user does will meet it.
function M.background(work, ...)
  start(function() end, work, ...)
end

--- Returns a function that has `work` run soon, once for any number of calls until then.
function M.coalesced(milliseconds, work)
  local due = false
  return function()
    if not due then
      due = true
      vim.defer_fn(function()
        due = false
        M.background(work)
      end, milliseconds)
    end
  end
end

--- Returns a function that runs `work` in the background. Calls that come meanwhile have it run once more, afterwards.
function M.single(work)
  local running, due = false, false
  local function run()
    while due do
      due = false
      local ok, problem = pcall(M.try, work)
      if not ok then
        running = false
        error(problem, 0)
      end
    end
    running = false
  end
  return function()
    due = true
    if not running then
      running = true
      M.background(run)
    end
  end
end

--- Returns a function that calls the one it is given, and its result. Its callers take turns, in the order they came.
function M.lock()
  local waiting ---@type function[]? nil while it is free
  return function(work)
    if waiting then
      M.await(function(done)
        table.insert(waiting, done)
      end)
    end
    waiting = waiting or {}
    local ok, result = xpcall(work, debug.traceback)
    if waiting[1] then
      vim.schedule(table.remove(waiting, 1))
    else
      waiting = nil
    end
    if not ok then
      error(result, 0)
    end
    return result
  end
end

return M
