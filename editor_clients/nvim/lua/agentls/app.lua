--- Wires the parts together. Requiring it, on first use, is what starts the plugin.
local actions = require("agentls.actions")
local complete = require("agentls.chat.complete")
local config = require("agentls.config")
local daemon = require("agentls.daemon")
local documents = require("agentls.editor.documents")
local highlights = require("agentls.highlights")
local keys = require("agentls.chat.keys")
local panel = require("agentls.chat.panel")
local pickers = require("agentls.pickers")
local review = require("agentls.review")
local servers = require("agentls.editor.servers")
local sessions = require("agentls.sessions")
local signal = require("agentls.signal")
local status = require("agentls.status")
local task = require("agentls.task")
local ui = require("agentls.ui")

local api = vim.api
local M = {}

--- Runs a function of actions.lua.
function M.run(action, ...)
  task.run(actions[action], ...)
end

function M.request(method, params, callback)
  task.run(function()
    local result, failure = task.try(daemon.call, method, params)
    callback(failure, result)
  end)
end

--- Connects unasked, and so in silence: from now on the daemon sees unsaved text, whoever prompts it.
function M.autostart()
  if vim.fn.executable(config.options.cmd[1]) == 1 then
    task.background(sessions.resume_latest)
  end
end

local function starting_with(lead, words)
  return vim.tbl_filter(function(word)
    return vim.startswith(word, lead)
  end, words)
end

--- Completion on the command line. It must answer at once, so it waits a moment for the daemon.
function M.complete(source, lead, line)
  local arguments = line:match("Agent%a*%s+(.*)$") or ""
  local setting = arguments:match("^(%S+)%s")
  if type(source) == "table" then
    return setting and {} or starting_with(lead, source)
  elseif source == "setting" and not setting then
    return starting_with(lead, { "model", "agent", "mode", "title" })
  end
  local words
  task.background(function()
    if source == "prompt" then
      complete.refresh()
      words = vim
        .iter(select(2, complete.candidates(arguments)) or {})
        :map(function(item)
          return item.word
        end)
        :totable()
    else
      local choices = pickers.CHOICES[setting] and task.try(pickers.CHOICES[setting]) or {}
      words = starting_with(
        lead,
        vim
          .iter(choices)
          :map(function(choice)
            return choice[1]
          end)
          :totable()
      )
    end
  end)
  vim.wait(1000, function()
    return words ~= nil
  end, 5)
  return words or {}
end

local function announce(name, data)
  api.nvim_exec_autocmds("User", { pattern = "Agentls" .. name, data = data, modeline = false })
end

local last_status = ""
local announce_status = task.coalesced(30, function()
  if status.line() ~= last_status then
    last_status = status.line()
    announce("Status", { status = last_status })
    vim.cmd("redrawstatus!")
  end
end)

local function changed()
  panel.draw_soon()
  announce_status()
end

local reload_soon = task.coalesced(20, function()
  documents.reload_clean()
  servers.reload_borrowed()
end)

local function took_event(event)
  if event.type == "changes.updated" or event.type == "session.rewound" then
    reload_soon()
    review.refresh_soon()
  elseif event.type == "tool.completed" or event.type == "tool.failed" then
    reload_soon() -- ignored files change too
  end
  announce("Event", event)
  if event.type == "run.ended" and sessions.current and event.sessionId == sessions.current.id then
    announce("RunEnded", vim.tbl_extend("force", event.data, { sessionId = event.sessionId }))
    if not panel.is_visible() and event.data.outcome == "completed" then
      ui.aside("Done. " .. event.data.text)
    elseif not panel.is_visible() and event.data.outcome ~= "interrupted" then
      ui.aside(
        ":AgentResume goes on. " .. (event.data.error or { message = "Stopped: " .. event.data.outcome }).message,
        vim.log.levels.WARN
      )
    end
  end
end

local function asked(ask)
  announce("Ask", ask)
  if not panel.is_visible() then
    local is_elsewhere = sessions.current and sessions.current.id ~= ask.sessionId
    ui.aside((is_elsewhere and ":AgentSessions · " or ":AgentAnswer · ") .. ask.title, vim.log.levels.WARN)
  end
end

require("agentls.editor").start()
sessions.start()
review.start()
panel.start()
highlights.define()
api.nvim_create_autocmd("ColorScheme", { group = api.nvim_create_augroup("agentls", {}), callback = highlights.define })

signal.on("changed", changed)
signal.on("streamed", panel.draw_soon)
signal.on("event", took_event)
signal.on("asked", asked)
signal.on("switched", function()
  panel.draw_anew()
  review.refresh_soon()
  changed()
end)
signal.on("connected", function()
  review.refresh_soon()
  changed()
  announce("Connected")
end)
signal.on("disconnected", function()
  changed()
  announce("Disconnected")
end)
signal.on("gave_up", function()
  ui.aside("The daemon is gone. See :checkhealth agentls.", vim.log.levels.WARN)
end)
signal.on("chat_created", function(buffer)
  keys.attach(buffer, keys.CHAT)
end)
signal.on("prompt_created", function(buffer)
  keys.attach(buffer, keys.PROMPT)
  complete.attach(buffer)
end)

return M
