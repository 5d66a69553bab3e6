--- The session's plan as a buffer to edit, and what the user decides on it.
local attachments = require("agentls.attachments")
local daemon = require("agentls.daemon")
local panel = require("agentls.chat.panel")
local prompt = require("agentls.chat.prompt")
local sessions = require("agentls.sessions")
local signal = require("agentls.signal")
local task = require("agentls.task")
local text = require("agentls.text")
local ui = require("agentls.ui")
local view = require("agentls.chat.view")

local api = vim.api
local M = {}

local opened = {} ---@type table<string, { buffer: integer, plan: table }> by session, with the plan that was read
local writing = task.lock()

local function document_of(session_id)
  local document = opened[session_id]
  return document and api.nvim_buf_is_loaded(document.buffer) and document or nil
end

local function fill(document, plan)
  local buffer = document.buffer
  document.plan = plan
  vim.bo[buffer].modifiable = true
  api.nvim_buf_set_lines(buffer, 0, -1, true, text.lines(plan.text))
  vim.bo[buffer].modified = false
  vim.bo[buffer].modifiable = plan.status == "proposed"
end

--- In a window of its own, so that `:wq` leads back to the file.
local function show(buffer)
  local shown, beside = vim.fn.bufwinid(buffer), ui.file_window()
  vim.cmd.stopinsert() -- `/plan` is sent from Insert mode
  if shown ~= -1 then
    api.nvim_set_current_win(shown)
  elseif beside then
    local height = math.max(math.floor(api.nvim_win_get_height(beside) * 0.75), 1)
    api.nvim_open_win(buffer, true, { split = "above", win = beside, height = height })
  else
    ui.show(buffer)
  end
end

--- Gives the daemon the buffer's text, unless someone else has changed the plan since it was read.
local function write(session_id, force)
  writing(function()
    local document = document_of(session_id)
    if not document or not vim.bo[document.buffer].modified then
      return
    end
    local buffer = document.buffer
    local tick = vim.b[buffer].changedtick
    local content = table.concat(api.nvim_buf_get_lines(buffer, 0, -1, true), "\n")
    local params = { sessionId = session_id, planId = not force and document.plan.id or nil, text = content }
    local plan, failure = task.try(daemon.call, "plan.edit", params)
    if failure and failure.type == "plan.changed" then
      task.fail("The plan has changed meanwhile: :e! loads it, :w! keeps yours.")
    elseif failure then
      error(failure)
    end
    document.plan = plan
    if api.nvim_buf_is_loaded(buffer) and vim.b[buffer].changedtick == tick then
      vim.bo[buffer].modified = false
    end
  end)
end

--- What the user has typed into the proposed plan counts, written or not.
---@param session agentls.Conversation
function M.flush(session)
  if session.info.plan and session.info.plan.status == "proposed" then
    write(session.id)
  end
end

--- Goes on in the session that a prompt was admitted to.
function M.follow(admitted)
  if admitted.sessionId then
    sessions.switch_to(admitted.sessionId)
  end
end

local function decide(method, params)
  local admitted, failure = task.try(function()
    local session = sessions.current_or_fail()
    M.flush(session)
    return daemon.call(method, vim.tbl_extend("force", params, { sessionId = session.id }))
  end)
  if failure then
    if params.feedback or params.note then
      prompt.give_back({ text = params.feedback or params.note, mentions = {} })
      failure.message = failure.message .. " What you wrote is in the prompt."
    end
    error(failure)
  end
  panel.open()
  view.scroll_to_end()
  M.follow(admitted)
end

local function words(given)
  return vim.trim(given) ~= "" and given or nil
end

local VERBS = {}

function VERBS.approve(note)
  decide("plan.approve", { note = words(note) })
end

function VERBS.fresh(note)
  decide("plan.approve", { note = words(note), fresh = true })
end

function VERBS.revise(feedback)
  feedback = words(feedback) or ui.input_or_empty("What should change, besides your edits? ")
  if feedback then
    decide("plan.revise", { feedback = words(feedback) })
  end
end

function VERBS.dismiss()
  daemon.call("plan.dismiss", { sessionId = sessions.current_or_fail().id })
end

--- While the planner is the agent, the prompt window's words are about its plan, so a key takes them along.
local function take_words()
  local draft = sessions.current.info.agent == "plan" and prompt.text():find("^[^/]") and prompt.take()
  if draft and select(2, attachments.from_draft(draft))[1] then
    prompt.give_back(draft)
    task.fail("What you wrote in the prompt has attachments. Send it from there, or take them out.")
  end
  return draft and draft.text or ""
end

local function create(session_id)
  local buffer = ui.scratch(("plan/%s.md"):format(session_id:sub(-6)))
  local document = { buffer = buffer }
  vim.b[buffer].agentls_private = true
  vim.bo[buffer].buftype = "acwrite"
  vim.bo[buffer].filetype = "markdown"
  api.nvim_create_autocmd("BufWriteCmd", {
    buffer = buffer,
    callback = function()
      local force, is_over = vim.v.cmdbang == 1, false
      task.run(function()
        local _, failure = task.try(write, session_id, force)
        is_over = true
        return failure and error(failure)
      end)
      vim.wait(5000, function() -- `:wq` quits only if the buffer is written by now
        return is_over
      end)
    end,
  })
  api.nvim_create_autocmd("BufReadCmd", {
    buffer = buffer,
    callback = function()
      fill(document, (sessions.lookup(session_id) or {}).plan or document.plan)
      vim.bo[buffer].filetype = "markdown"
    end,
  })
  for name, verb in pairs({ approve = "approve", approve_fresh = "fresh", revise = "revise" }) do
    ui.map(buffer, name, function()
      local is_current = (sessions.current or {}).id == session_id
      if not is_current then
        sessions.switch_to(session_id)
      end
      VERBS[verb](is_current and take_words() or "")
    end)
  end
  return document
end

function VERBS.open()
  local session = sessions.resume_latest()
  local plan = session and session.info.plan
  if not plan then
    session = sessions.current_or_new()
    session.info = daemon.call("session.update", { sessionId = session.id, agent = "plan" })
    panel.focus_prompt()
    return ui.aside("Say what to plan.")
  end
  if not document_of(session.id) then
    local document = create(session.id)
    local levels = vim.bo[document.buffer].undolevels
    vim.bo[document.buffer].undolevels = -1 -- or `u` would empty the plan
    fill(document, plan)
    vim.bo[document.buffer].undolevels = levels
    opened[session.id] = document
  end
  show(opened[session.id].buffer)
  local keys = ui.hints(
    { { "approve", "approve" }, { "revise", "send back" }, { "approve_fresh", "approve in a fresh context" } },
    api.nvim_win_get_width(0) - #" Plan  "
  )
  local hint = text.for_bar(plan.status == "proposed" and keys or "approved")
  vim.wo[0][0].winbar = " %#AgentlsTitle#Plan%*  %#AgentlsHint#" .. hint .. "%*%<"
  vim.wo[0][0].wrap, vim.wo[0][0].linebreak = true, true
end

--- `:AgentPlan`
function M.command(given)
  local verb, rest = given:match("^%s*(%S*)%s*(.*)$")
  local run = VERBS[verb ~= "" and verb or "open"]
  if not run or words(rest) and (verb == "open" or verb == "dismiss") then
    task.fail("Say approve, fresh, revise or dismiss. To plan a task, use :Agent /plan TASK.")
  end
  run(rest)
end

--- A buffer follows its plan, unless that would lose what the user has typed.
local function refresh()
  for session_id in pairs(opened) do
    local document, info = document_of(session_id), sessions.lookup(session_id)
    if not document then
      opened[session_id] = nil
    elseif info and not vim.bo[document.buffer].modified then
      if not info.plan or (info.plan.status == "approved" and document.plan.status == "proposed") then
        pcall(api.nvim_buf_delete, document.buffer, { force = true })
      elseif info.plan.id ~= document.plan.id or info.plan.status ~= document.plan.status then
        fill(document, info.plan)
      end
    end
  end
end

function M.start()
  local refresh_soon = task.coalesced(30, refresh)
  signal.on("changed", function()
    return next(opened) and refresh_soon()
  end)
end

return M
