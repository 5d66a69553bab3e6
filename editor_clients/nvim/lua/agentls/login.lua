--- Signing in. The command asks its own questions and listens for the browser, in a terminal.
local daemon = require("agentls.daemon")
local sessions = require("agentls.sessions")
local signal = require("agentls.signal")
local task = require("agentls.task")

local M = {}

---@param words string[] what follows `agentls`
---@param on_success? function
function M.in_terminal(words, on_success)
  local workspace = sessions.workspace()
  vim.cmd("botright 22new")
  vim.fn.jobstart(daemon.command(unpack(words)), {
    term = true,
    cwd = workspace,
    on_exit = function(_, code)
      return code == 0 and on_success and on_success()
    end,
  })
  vim.cmd.startinsert()
end

--- A turn that failed for want of a key then goes on.
---@param given string the command's arguments
function M.sign_in(given)
  local info = sessions.current and sessions.current.info
  local remedies = info and info.status == "idle" and info.error and info.error.remedies or {}
  local failed = vim.iter(remedies):any(function(remedy)
    return remedy.action == "set-key"
  end)
  local words = vim.split(given, "%s+", { trimempty = true })
  if #words == 0 and failed then
    words = { info.error.provider }
  end
  M.in_terminal({ "login", unpack(words) }, function()
    task.run(function()
      sessions.defaults = daemon.call("session.defaults", { workspace = sessions.workspace() })
      signal.emit("changed")
      if failed then
        daemon.call("session.resume", { sessionId = info.id, wait = false })
      end
    end)
  end)
end

return M
