--- Keeps and reverts what the review shows, and undoes either.
local daemon = require("agentls.daemon")
local documents = require("agentls.editor.documents")
local listing = require("agentls.review.listing")
local marks = require("agentls.review.marks")
local quickfix = require("agentls.review.quickfix")
local sessions = require("agentls.sessions")
local task = require("agentls.task")
local ui = require("agentls.ui")
local wording = require("agentls.review.wording")

local M = {}

--- The file and the hunk that the cursor is on, in a file or in the quickfix list.
---@return string? path, table? hunk
function M.at_cursor()
  local path, line = quickfix.at_cursor()
  if path then
    return path,
      quickfix.shows_hunks() and vim.iter(listing.hunks[path] or {}):find(function(hunk)
        return hunk.startLine == line and listing.has_lines(listing.files[path])
      end) or nil
  end
  path = listing.path_of(vim.api.nvim_get_current_buf()) or vim.api.nvim_buf_get_name(0)
  listing.hunks_now(path)
  return path, (marks.at_cursor() or {}).hunk
end

--- The params that narrow the session's changes to a scope.
local function narrowed(scope)
  local in_list = quickfix.at_cursor() ~= nil
  local path, hunk = M.at_cursor()
  local params = { sessionId = sessions.current_or_fail().id, committed = false }
  scope = vim.trim(scope)
  scope = scope == "" and (in_list and not hunk and "file" or "hunk") or scope
  if scope == "hunk" then
    params.hunkId = (hunk or task.fail("There is no change of the agent's under the cursor.")).id
  elseif scope == "file" then
    if not listing.files[path] then
      listing.look_again(path)
    end
    params.paths = listing.files[path] and { path } or task.fail("The agent has no changes to review in this file.")
  elseif scope == "turn" then
    params.turnId, params.last = hunk and hunk.turnId, not hunk or nil
  elseif scope ~= "all" then
    task.fail("Say hunk, file, turn or all.")
  end
  return params
end

local function list_briefly(params)
  return daemon.call("changes.list", vim.tbl_extend("force", params, { brief = true }))
end

--- The files that a keep is about to cover, as far as they are known without waiting for the whole list.
local function to_keep(params)
  if params.hunkId or params.paths then
    return params.paths or {}
  elseif params.turnId then
    return vim.tbl_map(function(file)
      return file.path
    end, list_briefly(params).items)
  elseif listing.is_empty() then
    listing.update()
  end
  return listing.is_empty() and task.fail("No changes to review.") or vim.list_slice(listing.paths)
end

function M.keep(scope)
  local params = narrowed(scope)
  if params.last then -- what a revert has left can still be kept, so this is not the daemon's `last`
    params.last = nil
    params.turnId = table.remove(list_briefly(params).turns) or task.fail("No changes to review.")
  end
  local paths = to_keep(params)
  daemon.call("changes.keep", params)
  if paths[1] then
    ui.aside(("Kept %s. :AgentUnkeep undoes that."):format(wording.summary(paths)))
  end
end

function M.unkeep()
  local paths = daemon.call("changes.unkeep", { sessionId = sessions.current_or_fail().id }).items
  ui.aside(paths[1] and ("Back in review: %s."):format(wording.summary(paths)) or "The keep is undone.")
end

--- Names the files that may not be the agent's work, or that are no longer shown, and asks how far to go.
---@return string? take
local function ask(files)
  local name, uncertain, by_command, committed = wording.namer(), {}, {}, {}
  for _, file in ipairs(files) do
    uncertain[#uncertain + 1] = file.uncertain and ("%s: %s"):format(name(file.path), file.uncertain) or nil
    by_command[#by_command + 1] = file.duringCommand and not file.uncertain and name(file.path) or nil
    committed[#committed + 1] = file.committed and name(file.path) or nil
  end
  local said, choices = {}, {}
  local function add(list, item, condition)
    list[#list + 1] = condition and item or nil
  end
  add(said, "Uncertain: " .. wording.some(uncertain, " "), uncertain[1])
  add(
    said,
    ("Changed while a command ran, perhaps by another program: %s."):format(wording.some(by_command, ", ")),
    by_command[1]
  )
  add(said, ("Committed since: %s."):format(wording.some(committed, ", ")), committed[1])
  if not said[1] then
    return "commands"
  end
  add(choices, { uncertain[1] and "Revert the rest, and leave the uncertain files" or "Revert", "commands" }, true)
  add(choices, { "Revert only the edits, and leave what commands changed", "edits" }, by_command[1])
  add(choices, { "Revert all, the uncertain files too", "all" }, uncertain[1])
  add(choices, { "Cancel" }, true)
  local choice = ui.select(table.concat(said, "\n"), choices, function(each)
    return each[1]
  end)
  return choice and choice[2]
end

--- `all` covers only files that the user was shown, so it asks again if more became uncertain meanwhile.
---@param list fun(): table[]
---@return string? take nil if the user cancelled
function M.choose_take(list)
  local files = list()
  while true do
    local take, named = ask(files), {}
    for _, file in ipairs(files) do
      named[file.path] = file.uncertain
    end
    files = take == "all" and list() or {}
    if vim.iter(files):all(function(file)
      return not file.uncertain or named[file.path] ~= nil
    end) then
      return take
    end
  end
end

--- In one line, and in a window too if that cannot hold it all.
local function tell(sentences, level)
  local line = table.concat(sentences, " ")
  if vim.api.nvim_strwidth("agentls: " .. line) >= vim.v.echospace then
    local lines = vim.tbl_map(function(sentence)
      return " " .. sentence:gsub("%c", " ")
    end, sentences)
    vim.cmd.stopinsert()
    ui.popup("Review (q closes)", lines)
    vim.wo.linebreak, vim.wo.breakindent = true, true
    vim.api.nvim_win_set_height(0, math.max(math.min(vim.api.nvim_win_text_height(0, {}).all, vim.o.lines - 6), 1))
  end
  ui.aside(line, level)
end

--- Tells what a revert, a restore or a rewind did to the files, and what it left. Returns whether there was anything.
function M.report(result, verb)
  documents.reload_clean()
  local name, left, named = wording.namer(), {}, {}
  for _, conflict in ipairs(result.conflicts) do
    named[conflict.path] = true
    table.insert(left, ("Left %s as it is: %s"):format(name(conflict.path), conflict.reason))
  end
  for _, skipped in ipairs(result.skipped or {}) do
    local said = ("Left %s, which is not tracked (%s)."):format(name(skipped.path), skipped.reason)
    left[#left + 1] = not named[skipped.path] and said or nil
  end
  local said = { result.paths[1] and ("%s %s."):format(verb, wording.summary(result.paths)) or nil }
  vim.list_extend(vim.list_extend(said, left), result.notes or {})
  if said[1] then
    tell(said, left[1] and vim.log.levels.WARN or nil)
  end
  return said[1] ~= nil
end

function M.revert(scope)
  local params = narrowed(scope)
  local last = params.last and list_briefly(params)
  if last then -- by its id, since another turn may end while the user reads the question
    params.last, params.turnId = nil, last.lastTurn
  end
  local file = params.paths and listing.files[params.paths[1]]
  if params.hunkId or file and not file.uncertain then
    params.take = params.hunkId and "all" or "commands"
  elseif not last or last.lastTurn then
    params.take = M.choose_take(function()
      -- What is shown may be a moment behind.
      return list_briefly(vim.tbl_extend("force", params, { toRevert = true })).items
    end)
    if not params.take then
      return
    end
  end
  local result = params.take and daemon.call("changes.revert", params) or { paths = {}, conflicts = {} }
  if last then -- it also names what stays of the turns that were passed over
    result.skipped, result.notes = last.skipped, last.notes
  end
  if not M.report(result, "Reverted") then
    ui.info("There was nothing to revert.")
  end
end

function M.restore()
  if not M.report(daemon.call("changes.restore", { sessionId = sessions.current_or_fail().id }), "Restored") then
    ui.info("The revert is undone, and no file changed.")
  end
end

return M
