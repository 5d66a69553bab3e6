--- Answering permissions and questions. An ask only ever shows: nothing here runs unless the user presses its key.
local attachments = require("agentls.attachments")
local attention = require("agentls.attention")
local daemon = require("agentls.daemon")
local panel = require("agentls.chat.panel")
local prompt = require("agentls.chat.prompt")
local sending = require("agentls.sending")
local sessions = require("agentls.sessions")
local suggestion = require("agentls.suggestion")
local task = require("agentls.task")
local text = require("agentls.text")
local ui = require("agentls.ui")
local view = require("agentls.chat.view")

local api = vim.api
local M = {}

local previews = {} ---@type table<string, { tabs: integer[], origin: integer }> by ask, with the window it came from

--- The open ask with this id; with none, the last one.
function M.find(id)
  return vim.iter(sessions.asks()):rfind(function(ask)
    return not id or ask.id == id
  end)
end

--- The ask, for a message or a picker's title.
function M.one_line(ask)
  return text.brief(ask.heading .. " " .. (ask.command or ""), 200)
end

--- The ask under the cursor or in this preview, else the last one, which is the one in view.
local function meant()
  local under = vim.bo.filetype == "agentls" and view.at(vim.fn.line(".")).ask
  return M.find(under and under.id or vim.b.agentls_ask) or task.fail("Nothing waits for an answer.")
end

--- Fails unless the user has had time to see the ask, and then brings it into view.
local function require_seen(ask)
  attention.note_key()
  if vim.b.agentls_ask == ask.id then -- they have opened its preview
    return
  end
  attention.update()
  local is_hidden = attention.is_settled() and panel.is_visible() and not view.is_in_view(ask.id)
  if is_hidden or not attention.is_settled() then
    panel.open()
    panel.draw()
    view.scroll_to_end()
    attention.restart()
    task.fail((is_hidden and "That ask was out of view." or "That ask is new.") .. " Read it, then answer again.")
  end
end

--- What the user has written to this ask in the prompt window, which it then leaves.
---@return agentls.Draft?
local function take_words(ask)
  local is_to_it = prompt.ask and prompt.ask.id == ask.id and prompt.text():find("^[^/]")
  return is_to_it and prompt.take() or nil
end

--- Sends an answer with the user's words. Returns the failure, if there is one: the words are then in the prompt.
local function answer_with(ask, params, draft)
  if draft then
    local content, attached = attachments.from_draft(draft)
    if attached[1] or content:find("@") then -- only a prompt has attachments
      sending.send_draft(draft, { delivery = "steer" })
      draft = nil
    end
  end
  params.askId, params.feedback = ask.id, params.feedback or draft and draft.text
  local _, failure = task.try(daemon.call, "ask.answer", params)
  if not failure then
    sessions.close_ask(ask.sessionId, ask.id)
  elseif draft then
    prompt.give_back(draft)
  end
  return failure
end

local function send(ask, answer, feedback)
  local draft = not feedback and take_words(ask) or nil
  if draft and answer == "reject" then
    return sending.send_draft(draft, { delivery = "steer", ask = ask })
  end
  local failure = answer_with(ask, { answer = answer, feedback = feedback }, draft)
  if failure then
    local typed = feedback or ask.kind == "question" and answer ~= "reject" and answer
    if typed then
      prompt.give_back({ text = typed, mentions = {} })
    end
    task.fail(failure.message .. ((typed or draft) and " What you wrote is in the prompt." or ""))
  end
end

local function reject_with_feedback(ask)
  local draft = take_words(ask)
  if draft then
    return sending.send_draft(draft, { delivery = "steer", ask = ask })
  end
  local feedback = ui.input("What should it do instead? ")
  if feedback then
    send(ask, "reject", feedback)
  end
end

--- Allows the call and saves rules. Returns true if one of them is refused.
local function save(ask, rules, scope)
  if not rules[1] then
    task.fail("There is no rule to save, so the ask is still open.")
  end
  local failure = answer_with(ask, { answer = "always", rules = rules, scope = scope }, take_words(ask))
  panel.remark(failure and failure.message, vim.log.levels.ERROR)
  if failure then
    ui.aside(failure.message, vim.log.levels.ERROR)
    return true
  end
end

local edited = {} ---@type table<string, string[]> what was typed for an ask, until the daemon takes it

--- Lets the user reword each rule, or drop it, and choose where they hold.
local function edit_rules(ask)
  local rules, first = suggestion.of(ask)
  local typed = {}
  for _, rule in ipairs(edited[ask.id] or rules[1] and rules or { "" }) do
    local given = ui.input_or_empty("Rule (empty drops it): ", rule)
    if not given then
      return
    end
    typed[#typed + 1] = vim.trim(given) ~= "" and vim.trim(given) or nil
  end
  local scopes = vim.tbl_filter(function(scope)
    return scope ~= first
  end, { "session", "project", "user" })
  local scope = typed[1]
    and ui.select("Allow " .. text.brief(table.concat(typed, ", "), 200), { first, unpack(scopes) }, function(each)
      return suggestion.SCOPES[each]
    end)
  if scope or not typed[1] then
    edited = { [ask.id] = save(ask, typed, scope) and typed }
  end
end

--- Sends a draft, as the answer to `ask` if there is one.
local function submit(draft, delivery, ask)
  if ask and ask.kind == "question" and draft.text:find("^%d+$") then
    draft.text = ask.options[tonumber(draft.text)] or draft.text
  end
  if draft.text ~= "" then
    sending.send_draft(draft, { delivery = delivery, ask = ask })
  end
end

--- The draft is on offer too, as one that was begun a moment too soon has no other way to become the answer.
local function answer_question(ask)
  local other, typed, choices = {}, {}, vim.list_slice(ask.options)
  choices[#choices + 1] = prompt.text() ~= "" and typed or nil
  local choice = #choices == 0 and other
    or ui.select(M.one_line(ask), vim.list_extend(choices, { other }), function(option)
      return option == other and "Something else…"
        or option == typed and "What I wrote: " .. text.brief(prompt.text(), 200)
        or text.brief(option, 200)
    end)
  if choice == typed then
    return submit(prompt.take(), "steer", ask)
  end
  local answer = choice == other and ui.input("Answer: ") or choice ~= other and choice
  if answer then
    send(ask, answer)
  end
end

--- `once`, `always`, `suggested`, `edit`, `SCOPE [RULE]`, `reject [FEEDBACK]`, or the answer to a question.
local function respond(ask, given)
  local word, feedback = given:match("^(%S+)%s*(.*)$")
  if ask.kind == "question" and (given == "once" or given == "always") then
    answer_question(ask) -- the key for "yes", which is no answer to a question
  elseif ask.kind == "question" then
    send(ask, given)
  elseif word == "reject" or given == "once" or given == "always" or given == "save" and ask.unsaved then
    send(ask, word, feedback ~= "" and feedback or nil)
  elseif given == "edit" then
    edit_rules(ask)
  elseif given == "suggested" or suggestion.SCOPES[word] then
    local rules, scope = suggestion.of(ask)
    save(ask, feedback ~= "" and { feedback } or rules, suggestion.SCOPES[word] and word or scope)
  else
    task.fail("Answer with once, always, suggested, edit, session, project, user, reject, or reject and your feedback.")
  end
end

--- For a command that spells its answer out, as a script's does.
function M.command(given)
  respond(meant(), given)
end

--- For a key, which may have been meant for something else.
function M.answer(given)
  local ask = meant()
  local opens_picker = ask.kind == "question" and (given == "once" or given == "always")
  if given ~= "reject" and not opens_picker then
    require_seen(ask)
  end
  respond(ask, given)
end

--- For a question's option, whatever its text.
function M.choose(option)
  local ask = meant()
  require_seen(ask)
  send(ask, option)
end

--- Sends the prompt window's draft, as the answer to an ask if it is one.
function M.submit(delivery)
  local draft = prompt.take()
  submit(draft, delivery, delivery == "steer" and attention.answered_by(draft.ask) or nil)
end

function M.accept()
  M.answer("once")
end

--- For the keys about rules, whose names are no answer to a question.
function M.permit(how)
  M.answer(meant().kind == "question" and "once" or how)
end

function M.reject_with_feedback()
  reject_with_feedback(meant())
end

--- Shows the ask, and offers its answers.
function M.pick()
  local ask = meant()
  panel.open()
  view.scroll_to_end()
  vim.cmd.redraw()
  if ask.kind == "question" then
    return answer_question(ask)
  end
  local choices = { { "Allow once", "once" }, { "Reject, and stop", "reject" }, { "Reject, say why, and go on" } }
  if suggestion.of(ask)[1] then
    table.insert(choices, 2, { "Edit the rule, and choose where it holds…", "edit" })
  end
  if suggestion.describe(ask) then
    table.insert(choices, 2, { "Allow " .. suggestion.describe(ask), "suggested" })
  end
  if ask.rules[1] then
    table.insert(choices, 2, { "Always allow " .. table.concat(ask.rules, ", "), "always" })
  end
  if ask.unsaved then
    table.insert(choices, 2, { "Save the files first, and allow once", "save" })
  end
  local choice = ui.select(M.one_line(ask), choices, function(item)
    return item[1]
  end)
  if choice and choice[2] then
    respond(ask, choice[2])
  elseif choice then
    reject_with_feedback(ask)
  end
end

local function close_preview(id)
  local preview = previews[id] or { tabs = {} }
  local is_current = vim.list_contains(preview.tabs, api.nvim_get_current_tabpage())
  for _, tab in ipairs(preview.tabs) do
    if api.nvim_tabpage_is_valid(tab) then
      pcall(vim.cmd.tabclose, api.nvim_tabpage_get_number(tab))
    end
  end
  if is_current and api.nvim_win_is_valid(preview.origin) then
    api.nvim_set_current_win(preview.origin)
  end
  previews[id] = nil
end

--- A preview of an ask that is over would still invite an answer.
function M.close_stale_previews()
  for id in pairs(previews) do
    if not M.find(id) then
      close_preview(id)
    end
  end
end

local function name_of(ask, file)
  return text.relative(file.path, sessions.folder(sessions.lookup(ask.childId or "") or sessions.current.info))
end

local function preview_buffer(ask, file, side)
  local buffer = ui.scratch(side .. "/" .. name_of(ask, file), file[side] and text.lines(file[side]) or {})
  vim.bo[buffer].filetype = vim.filetype.match({ filename = file.path }) or ""
  vim.b[buffer].agentls_ask = ask.id
  for _, answer in ipairs({ "once", "always", "reject" }) do
    ui.map(buffer, answer, M.answer, answer)
  end
  ui.map(buffer, "suggested", M.permit, "suggested")
  ui.map(buffer, "edit_rule", M.permit, "edit")
  ui.map(buffer, "feedback", M.reject_with_feedback)
  ui.map(buffer, "close", close_preview, ask.id)
  return buffer
end

--- Opens each file that the ask would change in a tab of its own, in diff mode.
function M.preview()
  local ask = meant()
  local files = daemon.call("ask.preview", { askId = ask.id }).items
  if #files == 0 then
    task.fail("This ask changes no file.")
  end
  close_preview(ask.id)
  local tabs = {}
  previews[ask.id] = { tabs = tabs, origin = api.nvim_get_current_win() }
  local hints = ui.hints({ { "once", "once" }, { "reject", "reject" }, { "always", "always" }, { "close", "close" } })
  for _, file in ipairs(files) do
    for _, side in ipairs({ "before", "after" }) do
      local split = side == "before" and "tab" or "vertical rightbelow"
      vim.cmd(("%s sbuffer %d | diffthis"):format(split, preview_buffer(ask, file, side)))
      vim.wo[0][0].wrap = true -- or a change at the right would look like none
      local name = text.for_bar(name_of(ask, file))
      vim.wo[0][0].winbar = side == "before" and " Now  %<" .. name
        or " Proposed  %#AgentlsHint#" .. text.for_bar(hints) .. "%<"
    end
    table.insert(tabs, api.nvim_get_current_tabpage())
  end
  api.nvim_set_current_tabpage(tabs[1])
end

return M
