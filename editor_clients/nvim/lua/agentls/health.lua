--- `:checkhealth agentls`
local M = {}

local health = vim.health
local REPORTS = { ok = health.ok, warning = health.warn, error = health.error }

local function ask(method, params)
  local reply
  require("agentls").request(method, params, function(failure, result)
    reply = { result, failure }
  end)
  vim.wait(20000, function()
    return reply ~= nil
  end, 10)
  return unpack(reply or { nil, { message = "The daemon did not answer." } }, 1, 2)
end

function M.check()
  health.start("Neovim")
  if vim.fn.has("nvim-0.11") == 0 then
    return health.error("agentls needs Neovim 0.11 or newer.")
  end
  health.ok("Neovim " .. tostring(vim.version()))
  if vim.treesitter.language.add("markdown") then
    health.ok("The Markdown parser is installed.")
  else
    health.warn("There is no Markdown parser, so the chat shows plain text.", "Install Neovim's bundled parsers.")
  end

  health.start("Daemon")
  local status, failure = ask("daemon.status")
  if not status then
    return health.error(failure.message)
  end
  health.ok(("agentls %s is running as process %d."):format(status.version, status.pid))
  health.info("Settings: " .. status.config)
  health.info("Log: " .. status.log)

  local workspace = require("agentls.sessions").workspace()
  health.start("Workspace " .. workspace)
  local checks, problem = ask("daemon.doctor", { workspace = workspace })
  if not checks then
    return health.error(problem.message)
  end
  for _, check in ipairs(checks.items) do
    (REPORTS[check.status] or health.info)(check.name .. ": " .. check.message, check.fix)
  end
end

return M
