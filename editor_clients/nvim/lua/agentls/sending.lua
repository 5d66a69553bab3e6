--- Sends prompts, in the order in which they were given. One that cannot be sent goes back to the prompt buffer.
local attachments = require("agentls.attachments")
local daemon = require("agentls.daemon")
local focus = require("agentls.editor.focus")
local panel = require("agentls.chat.panel")
local plan = require("agentls.plan")
local prompt = require("agentls.chat.prompt")
local remedies = require("agentls.remedies")
local sessions = require("agentls.sessions")
local task = require("agentls.task")
local text = require("agentls.text")
local ui = require("agentls.ui")
local view = require("agentls.chat.view")

local M = {}

local in_order = task.lock()

--- The Ex command for a prompt that is only `/NAME`, if the daemon leaves that command to the client.
local function editor_command(content)
  local name = content:match("^%s*/(%S+)%s*$")
  local listed = name and daemon.call("command.list", { workspace = sessions.workspace(), builtins = true })
  local command = listed and vim.iter(listed.items):find(function(item)
    return item.name == name
  end)
  return command and remedies.command(command.action)
end

local function deliver(content, delivery, attached, ask)
  -- Words to an ask go to its session, even if Neovim's folder has changed since.
  local session = ask and select(2, sessions.lookup(ask.sessionId)) or sessions.current_or_new()
  if sessions.child and not ask then
    sessions.visit(session.id)
  end
  plan.flush(session)
  focus.report()
  local params = {
    sessionId = session.id,
    id = "nvim_" .. vim.text.hexencode(assert(vim.uv.random(12))):lower(),
    text = content,
    delivery = delivery,
    attachments = attached,
    mentions = true,
    typed = true,
    hold = true,
    askId = ask and ask.id,
  }
  local admitted, failure = task.try(daemon.call, "session.prompt", params)
  if failure and failure.type == "disconnected" then
    admitted = daemon.call("session.prompt", params) -- its id makes it count once
  elseif failure then
    error(failure)
  end
  plan.follow(admitted)
  if ask and ask.childId and not sessions.child and content ~= "" then -- else only the child's own chat shows them
    panel.remark("You told the child: " .. text.brief(content, 200))
  end
  if admitted.message then
    ui.aside(admitted.message)
  end
end

--- Returns the failure, if there is one.
local function try_sending(content, attached, options)
  local _, failure = task.try(function()
    if not (options.ask and panel.is_open()) then -- an ask's preview has a tab of its own
      panel.open()
    end
    panel.remark(nil)
    view.scroll_to_end()
    in_order(function()
      local command = #attached == 0 and editor_command(content)
      if command then
        vim.cmd(command)
      else
        deliver(content, options.delivery, attached, options.ask)
      end
    end)
  end)
  return failure
end

--- `range` is of this buffer, and `ask` is what the text answers.
---@param options? { delivery?: string, attachments?: table[], range?: [integer, integer], ask?: table }
function M.send(content, options)
  options = options or {}
  local lines = options.range and attachments.of_buffer(vim.api.nvim_get_current_buf(), options.range)
  local attached = vim.list_extend({ lines }, options.attachments or {})
  local failure = try_sending(content, attached, options)
  if failure then
    prompt.give_back(attachments.to_draft(content, attached))
    error(failure)
  end
end

---@param draft agentls.Draft
---@param options { delivery?: string, ask?: table }
function M.send_draft(draft, options)
  local content, attached = attachments.from_draft(draft)
  local failure = try_sending(content, attached, options)
  if failure then
    prompt.give_back(draft)
    error(failure)
  end
end

return M
