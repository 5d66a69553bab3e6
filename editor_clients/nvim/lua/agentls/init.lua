--- The public face of the plugin. It runs at start-up, so it loads nothing that start-up does not need.
local M = {}

local AUTOSTART_DELAY_MS = 200

--- Defines the commands and the <Plug> mappings, once. Returns false on a Neovim that is too old.
---@package
function M.register()
  local first = not vim.g.loaded_agentls
  vim.g.loaded_agentls = true
  local supported = vim.fn.has("nvim-0.11") == 1
  if first and supported then
    require("agentls.commands").define()
  elseif first then
    vim.schedule(function()
      vim.notify("agentls needs Neovim 0.11 or newer.", vim.log.levels.ERROR)
    end)
  end
  return supported
end

---@param options? table See `:help agentls-setup`.
function M.setup(options)
  if not M.register() then
    return
  end
  local config = require("agentls.config")
  config.set(options or {})
  if config.options.autostart then
    vim.defer_fn(function()
      if #vim.api.nvim_list_uis() > 0 then -- a headless script wants no daemon
        require("agentls.app").autostart()
      end
    end, AUTOSTART_DELAY_MS)
  end
end

--- Sends a prompt to the current session, as `:Agent {text}` does.
---@param text string
---@param options? { delivery?: "steer"|"queue", attachments?: table[] }
function M.prompt(text, options)
  require("agentls.app").run("send", text, options)
end

--- Calls any method of the daemon.
---@param method string
---@param params? table
---@param callback fun(error: { type: string, message: string }?, result: any)
function M.request(method, params, callback)
  require("agentls.app").request(method, params, callback)
end

--- The current session as the daemon describes it, or nil.
---@return table?
function M.session()
  local sessions = package.loaded["agentls.sessions"]
  return sessions and sessions.current and vim.deepcopy(sessions.current.info) or nil
end

--- For a statusline: state, context and cost, or "" while there is no session.
---@return string
function M.status()
  local status = package.loaded["agentls.status"]
  return status and status.line() or ""
end

return M
