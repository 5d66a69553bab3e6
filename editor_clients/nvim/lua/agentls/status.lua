--- The session's state in words, for a statusline and for the panel's two bars.
local attention = require("agentls.attention")
local daemon = require("agentls.daemon")
local sessions = require("agentls.sessions")
local text = require("agentls.text")
local ui = require("agentls.ui")

local M = {}

local SPINNER = { "⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏" }

---@return string state, string group
local function state_of(info)
  if daemon.state ~= "ready" then
    return daemon.state == "connecting" and "connecting" or "disconnected", "AgentlsWarning"
  elseif not info then
    return "new session", "AgentlsMuted"
  elseif info.status == "idle" then
    return info.outcome == "failed" and "failed" or "idle",
      info.outcome == "failed" and "AgentlsError" or "AgentlsMuted"
  end
  return info.status, info.status == "waiting" and "AgentlsAsk" or "AgentlsRunning"
end

--- A worktree, jobs, context and cost, as far as they are known.
local function figures(info)
  local shown = { (info and info.worktree or not info and sessions.in_worktree) and "worktree" or nil }
  shown[#shown + 1] = info and info.jobs and info.jobs[1] and text.count(#info.jobs, "job") or nil
  if info and info.contextTokens > 0 then
    shown[#shown + 1] = text.amount(info.contextTokens)
      .. (info.contextWindow and "/" .. text.amount(info.contextWindow) or "")
  end
  shown[#shown + 1] = info and info.cost and info.cost > 0 and text.dollars(info.cost) or nil
  return shown
end

function M.line()
  local info = sessions.current and sessions.current.info
  return info and table.concat({ (state_of(info)), unpack(figures(info)) }, " · ") or ""
end

local function item(group, content)
  return "%#" .. group .. "#" .. text.for_bar(content) .. "%*"
end

local function fits(words, width)
  return vim.api.nvim_strwidth(table.concat(words, " · ")) <= width
end

--- A long ask pushes the todo list out of view, so the bar has its place.
local function todo_in_a_line(info)
  local todos = info and attention.front() and info.todos or {}
  for index, todo in ipairs(todos) do
    if todo.status ~= "done" then
      return ("▸ %d/%d %s"):format(index, #todos, todo.text)
    end
  end
end

function M.title_bar(width)
  local session = sessions.shown()
  local title = (sessions.child and "↳ " or "")
    .. (session and session.info.title ~= "" and session.info.title or "agentls")
  local aside = sessions.child and ui.hints({ { "parent", "back" } }) or todo_in_a_line(session and session.info)
  aside = aside and "  " .. text.brief(aside, math.max(math.floor(width / 2), 8)) or ""
  title = text.brief(title, math.max(width - vim.api.nvim_strwidth(aside) - 1, 4))
  return " " .. item("AgentlsTitle", title) .. "%=" .. item("AgentlsHint", aside) .. " "
end

--- What sending the draft would do to an ask.
local function effect_of(draft)
  local ask, escape = attention.answered_by(draft.ask), vim.fn.mode():find("^[iR]") and "<Esc>" or nil
  if not ask then
    local is_question = attention.front().kind == "question"
    return { { "send", "steers, after the ask" }, is_question and { "once", "answers", escape } or nil }
  elseif ask.kind == "question" then
    return { { "send", "answers" }, { "queue", "queues" } }
  end
  local is_to_it = draft.ask and draft.ask.id == ask.id
  return { { "send", "rejects with this" }, is_to_it and { "once", "allows with it", escape } or { "queue", "queues" } }
end

--- In a narrow panel the model goes first, then the figures and the agent. The mode stays whole.
---@param draft? { ask: table? } unless it is empty
function M.state_bar(frame, width, draft)
  local info, ask = sessions.current and sessions.current.info, attention.front()
  local state, group = state_of(info)
  if ask and draft and daemon.state == "ready" then
    return " " .. item(group, text.brief(ui.hints(effect_of(draft), width), width))
  end
  local settings = info or sessions.defaults
  if info and info.oneOff and info.status == "idle" then -- the next prompt from here does not get it
    settings = vim.tbl_extend("force", info, { mode = sessions.defaults.mode })
  end
  local numbers, facts = figures(info), { settings.agent }
  facts[#facts + 1] = settings.mode
  facts[#facts + 1] = settings.model and text.brief(settings.model:gsub("^.*/", ""), 40)
  facts[#facts + 1] = settings.effort and settings.effort ~= "default" and settings.effort .. " effort" or nil
  if state == "running" then
    state = SPINNER[frame % #SPINNER + 1] .. " " .. state
  elseif ask and daemon.state == "ready" then -- a long ask's heading is out of view
    local heading = ask.kind == "question" and ask.heading:gsub("[`*]", "") or ask.heading
    state, numbers = text.brief("? " .. heading, math.max(width - #(settings.mode or "") - 3, 8)), {}
  end
  local function is_too_wide()
    return not fits({ table.concat({ state, unpack(numbers) }, " · "), unpack(facts) }, width)
  end
  for _, shortened in ipairs({ { facts, 2 }, { numbers, 0 } }) do
    while #shortened[1] > shortened[2] and is_too_wide() do
      table.remove(shortened[1])
    end
  end
  facts = is_too_wide() and { settings.mode } or facts
  local left = item(group, state) .. item("AgentlsMuted", table.concat({ "", unpack(numbers) }, " · "))
  return " " .. left .. "%=" .. item("AgentlsMuted", table.concat(facts, " · ")) .. " "
end

--- What the empty prompt says: the keys that work where the user is, and the ask that a draft would be for.
---@param panel { chat: integer, prompt: integer }
---@return string hint, table? ask
function M.invitation(window, panel, width)
  local ask, is_busy = attention.front(), sessions.current and sessions.current:is_busy()
  if ask and not attention.has_seen(ask) then
    return ""
  elseif window ~= panel.chat and window ~= panel.prompt then
    return ask and ":AgentAnswer answers from any window" or is_busy and ":AgentStop stops" or "", ask
  end
  local escape = vim.fn.mode():find("^[iR]") and "<Esc>" or nil
  local hints = ask and ask.kind == "question" and { { "send", "sends this as the answer" } }
    or ask and { { "once", "once", escape }, { "reject", "reject", escape } }
    or is_busy and { { "send", "steer" }, { "queue", "queue" }, { "stop", "stop", escape } }
    or { { "send", "send" }, { "help", "keys", escape } }
  local keys, words = ui.hints(hints, width - 1), "or say what to do"
  return ask and ask.kind == "permission" and fits({ keys, words }, width - 1) and keys .. " · " .. words or keys, ask
end

return M
