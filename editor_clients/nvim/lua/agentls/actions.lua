--- What the commands and keys do. Each runs in a task, and gets a command's argument and range.
local asks = require("agentls.asks")
local attachments = require("agentls.attachments")
local attention = require("agentls.attention")
local daemon = require("agentls.daemon")
local decisions = require("agentls.review.decisions")
local findings = require("agentls.findings")
local panel = require("agentls.chat.panel")
local pickers = require("agentls.pickers")
local plan = require("agentls.plan")
local prompt = require("agentls.chat.prompt")
local quickfix = require("agentls.review.quickfix")
local review = require("agentls.review")
local sending = require("agentls.sending")
local sessions = require("agentls.sessions")
local task = require("agentls.task")
local text = require("agentls.text")
local ui = require("agentls.ui")
local view = require("agentls.chat.view")

local api = vim.api
local M = { keep = decisions.keep, unkeep = decisions.unkeep, revert = decisions.revert, restore = decisions.restore }
M.review, M.send, M.comment = quickfix.open, sending.send, review.comment
M.plan, M.findings = plan.command, findings.command

--- Calls a method about the current session.
local function call(method, params)
  return daemon.call(method, vim.tbl_extend("force", params or {}, { sessionId = sessions.current_or_fail().id }))
end

function M.agent(content, range)
  if vim.trim(content) ~= "" then
    sending.send(
      content,
      { delivery = "steer", range = range, ask = panel.is_visible() and attention.answered_by() or nil }
    )
  elseif range then
    M.add(content, range)
  elseif panel.is_visible() then
    panel.close()
  else
    panel.focus_prompt()
    sessions.resume_latest()
  end
end

function M.queue(content, range)
  sending.send(content, { delivery = "queue", range = range })
end

function M.add(_, range)
  local attachment = attachments.of_buffer(api.nvim_get_current_buf(), range)
  if attachment.type == "text" then
    prompt.append(attachments.as_text(attachment))
    panel.focus_prompt()
  else
    prompt.append("")
    panel.focus_prompt()
    prompt.insert_later(function()
      task.try(daemon.connect) -- a failure is told below
      return attachments.as_text(attachment) .. " "
    end)
  end
  sessions.resume_latest()
end

function M.fix(_, range)
  range = range or { vim.fn.line("."), vim.fn.line(".") }
  local found_by_review = findings.at(api.nvim_get_current_buf(), unpack(range))
  if found_by_review[1] then
    return findings.fix(found_by_review)
  end
  local lines = { "Fix this:" }
  for _, found in ipairs(vim.diagnostic.get(0)) do
    if found.lnum < range[2] and found.end_lnum + 1 >= range[1] then
      table.insert(
        lines,
        ("- line %d: %s%s"):format(found.lnum + 1, found.message, found.source and " (" .. found.source .. ")" or "")
      )
    end
  end
  if #lines == 1 then
    task.fail("There is no diagnostic here.")
  end
  local around = { math.max(range[1] - 10, 1), math.min(range[2] + 10, vim.fn.line("$")) }
  sending.send(table.concat(lines, "\n"), { delivery = "steer", range = around })
end

function M.dismiss(_, range)
  local here = findings.at(api.nvim_get_current_buf(), unpack(range or { vim.fn.line("."), vim.fn.line(".") }))
  findings.dismiss(here[1] and here or task.fail("There is no finding here."))
end

function M.stop()
  if sessions.resume_latest() then
    call("session.interrupt")
  end
end

function M.resume()
  sessions.current_or_fail()
  panel.open()
  view.scroll_to_end()
  if call("session.resume", { wait = false }).outcome then
    ui.info("There is nothing to resume.")
  end
end

--- Takes back the input under the cursor, else the last one, and puts it in the prompt.
function M.withdraw()
  local target = vim.bo.filetype == "agentls" and select(2, view.at(vim.fn.line(".")))
  local session = sessions.current_or_fail()
  local inbox = session.inbox
  local last_of_the_user = vim.iter(inbox):rfind(function(input)
    return not input.synthetic
  end)
  local input = target and target.input or last_of_the_user or inbox[#inbox] or task.fail("No input is waiting.")
  call("input.withdraw", { inputId = input.id })
  if input.kind == "prompt" and not input.synthetic then
    prompt.give_back(attachments.draft_of(session.id, input.id))
    panel.open()
  end
end

function M.answer(given)
  sessions.resume_latest()
  if vim.trim(given) == "" then
    asks.pick()
  else
    asks.command(vim.trim(given))
  end
end

function M.answer_by_key(given)
  sessions.resume_latest()
  asks.permit(given)
end

function M.new()
  panel.focus_prompt()
  sessions.start_over()
end

function M.sessions(query)
  sessions.resume_latest()
  local choice = pickers.session(vim.trim(query) ~= "" and query or nil)
  if choice then
    panel.open()
    sessions.switch(choice)
  elseif choice == false then
    M.new()
  end
end

function M.set(given)
  local name, value = given:match("^%s*(%S*)%s*(.-)%s*$")
  name = name ~= "" and name or ui.select("Set:", { "model", "effort", "agent", "mode", "title" })
  if not name then
    return
  elseif name ~= "title" and not pickers.CHOICES[name] then
    task.fail("Set the model, effort, agent, mode or title.")
  end
  local session = sessions.resume_latest()
  local now = (session and session.info or sessions.defaults)[name] or name == "effort" and "default" or nil
  if value == "" then
    value = name == "title" and ui.input("Title: ", now) or pickers.CHOICES[name] and pickers.setting(name, now)
  end
  if value and session then
    session.info = call("session.update", { [name] = value })
  elseif value then
    sessions.create({ [name] = value })
  end
  panel.draw_soon()
end

function M.fork()
  local session = sessions.current_or_fail()
  local choice = pickers.prompt("Fork before:", session, { { text = "Nothing: take the whole session" } })
  if choice then
    sessions.switch(call("session.fork", { messageId = choice.id }))
    if choice.id then
      prompt.give_back(attachments.draft_of(session.id, choice.id))
    end
    panel.open()
  end
end

function M.rewind()
  local session = sessions.current_or_fail()
  local message = pickers.prompt("Rewind to before:", session)
  local both, chat_only = "The conversation and the files", "Only the conversation"
  local what = message and ui.select("Take back:", { both, chat_only })
  if not what then
    return
  end
  local take = decisions.choose_take(function()
    return what == both and call("changes.list", { fromTurn = message.id, brief = true }).items or {}
  end)
  if take then
    local result = call("session.rewind", { messageId = message.id, revert = what == both, take = take })
    prompt.give_back(attachments.draft_of(session.id, message.id))
    panel.open()
    decisions.report(result, "Reverted")
  end
end

function M.compact(instructions)
  call("session.compact", { instructions = instructions })
  panel.open()
end

function M.usage()
  local usage, lines = call("session.usage"), {}
  local function add(label, shown)
    table.insert(lines, (" %-16s%10s"):format(label, shown))
  end
  for _, part in ipairs({ "system", "toolSchemas", "text", "toolCalls", "toolResults", "images", "providerState" }) do
    add(part:gsub("%u", " %0"):lower(), text.amount(usage[part]))
  end
  add("all", text.amount(usage.total) .. (usage.window and "/" .. text.amount(usage.window) or ""))
  ui.popup("Context in tokens", lines)
end

function M.login(given)
  require("agentls.login").sign_in(given)
end

function M.mcp()
  require("agentls.mcp").pick()
end

function M.jobs()
  require("agentls.jobs").pick()
end

function M.worktree(given)
  require("agentls.worktree").command(given)
end

function M.export()
  local buffer = ui.scratch("session.md", text.lines(call("session.export").text))
  vim.bo[buffer].filetype = "markdown"
  ui.show(buffer)
end

function M.delete()
  local session = sessions.current_or_fail()
  if
    ui.confirm(
      ("Delete “%s”? Its changes can then no longer be reverted."):format(text.brief(session.info.title, 40)),
      "Delete"
    )
  then
    require("agentls.worktree").unless_work_is_lost(function(force)
      return daemon.call("session.delete", { sessionId = session.id, force = force })
    end)
  end
end

function M.trust()
  local workspace = sessions.workspace()
  local trust = daemon.call("trust.get", { workspace = workspace })
  if not trust.waiting then
    return ui.info(trust.grants[1] and "This workspace's settings are trusted." or "Nothing here needs trust.")
  end
  local buffer =
    ui.scratch("trust", text.lines("This workspace's own settings would:\n\n" .. table.concat(trust.grants, "\n")))
  ui.show(buffer)
  vim.cmd.redraw()
  local agreed = ui.confirm("Trust these settings?", "Trust")
  if api.nvim_get_current_buf() == buffer then
    pcall(vim.cmd, "buffer #")
  end
  if agreed then
    daemon.call("trust.set", { workspace = workspace, digest = trust.digest })
    ui.info("Trusted.")
  end
end

function M.config()
  local path = daemon.call("daemon.status").config
  pcall(vim.fn.mkdir, vim.fs.dirname(path), "p") -- so that a first :write works; if it cannot, :write says why
  ui.edit(vim.fn.bufadd(path))
end

function M.next_hunk()
  review.jump(1)
end

function M.previous_hunk()
  review.jump(-1)
end

return M
