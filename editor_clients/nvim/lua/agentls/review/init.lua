--- Review of the current session's changes: in the files themselves, and in the quickfix list.
local config = require("agentls.config")
local daemon = require("agentls.daemon")
local documents = require("agentls.editor.documents")
local marks = require("agentls.review.marks")
local sessions = require("agentls.sessions")
local signal = require("agentls.signal")
local task = require("agentls.task")
local text = require("agentls.text")
local ui = require("agentls.ui")

local api = vim.api
local M = {}

local NONE = { items = {}, turns = {}, skipped = {} }

local changes = NONE
local quickfix_id ---@type integer?
local mapped = {} ---@type table<integer, string[]> the keys set in each buffer

function M.files()
  return changes.items
end

local function file_of(buffer)
  return vim.iter(changes.items):find(function(file)
    return documents.buffer_of(file.path) == buffer
  end)
end

local function relative(path)
  return text.relative(path, sessions.workspace())
end

--- The review keys exist only while the buffer has hunks, and never replace one of the user's.
local function map_keys(buffer)
  mapped[buffer] = {}
  for name, call in pairs({
    next_hunk = { M.jump, 1 },
    previous_hunk = { M.jump, -1 },
    keep_hunk = { M.keep, "hunk" },
    revert_hunk = { M.revert, "hunk" },
    keep_file = { M.keep, "file" },
    revert_file = { M.revert, "file" },
  }) do
    local key = config.options.keys[name]
    local is_free = key and api.nvim_buf_call(buffer, function()
      return vim.fn.maparg(key, "n") == ""
    end)
    if is_free then
      vim.keymap.set("n", key, function()
        task.run(unpack(call))
      end, { buffer = buffer, desc = "agentls: " .. name:gsub("_", " ") })
      table.insert(mapped[buffer], key)
    end
  end
end

local function draw()
  local wanted = {}
  for _, buffer in ipairs(marks.buffers()) do
    wanted[buffer] = {}
  end
  for _, file in ipairs(changes.items) do
    local buffer = file.status ~= "deleted" and documents.buffer_of(file.path)
    if buffer then
      wanted[buffer] = file.hunks
    end
  end
  for buffer, hunks in pairs(wanted) do
    if not api.nvim_buf_is_loaded(buffer) then
      marks.forget(buffer)
      hunks = {}
    else
      marks.draw(buffer, hunks)
    end
    if hunks[1] and not mapped[buffer] then
      map_keys(buffer)
    elseif not hunks[1] then
      for _, key in ipairs(mapped[buffer] or {}) do
        pcall(vim.keymap.del, "n", key, { buffer = buffer })
      end
      mapped[buffer] = nil
    end
  end
  marks.hint()
end

local function quickfix_items()
  local items = {}
  for _, file in ipairs(changes.items) do
    local buffer = documents.buffer_of(file.path)
    local function add(line, said)
      said = said .. (file.duringCommand and " (changed during a command)" or "")
      table.insert(items, { bufnr = buffer, filename = not buffer and file.path or nil, lnum = line, text = said })
    end
    if file.status == "deleted" or #file.hunks == 0 then
      add(1, file.status .. (file.binary and " (binary)" or ""))
    else
      for _, hunk in ipairs(file.hunks) do
        local sample = text.brief(hunk.added[1] or hunk.removed[1] or "", 80)
        local conflict = hunk.conflict and " (changed since)" or ""
        local size = #hunk.added + #hunk.removed == 0 and file.status or ("+%d -%d "):format(#hunk.added, #hunk.removed)
        add(hunk.startLine, size .. sample .. conflict)
      end
    end
  end
  for _, skipped in ipairs(changes.skipped) do
    table.insert(items, { text = ("not tracked: %s: %s"):format(relative(skipped.path), skipped.reason) })
  end
  return items
end

local function update_quickfix()
  local list = quickfix_id and vim.fn.getqflist({ id = quickfix_id, idx = 0 })
  if list and list.id == quickfix_id then
    local items = quickfix_items()
    vim.fn.setqflist({}, "r", { id = quickfix_id, items = items, idx = math.max(math.min(list.idx, #items), 1) })
    return true
  end
end

local function refresh()
  local session = sessions.current
  local listed = session and daemon.call("changes.list", { sessionId = session.id }) or NONE
  if session == sessions.current then
    changes = listed
    draw()
    update_quickfix()
    signal.emit("changed")
  end
end

M.refresh_soon = task.coalesced(60, function()
  if daemon.state == "ready" then
    refresh()
  end
end)

--- The user opened or changed a buffer, which may move hunks, end them or bring them into view.
local function buffer_touched(buffer)
  if changes.items[1] and documents.is_file(buffer) then
    M.refresh_soon()
  end
end

function M.quickfix()
  sessions.current_or_fail()
  refresh()
  local items = quickfix_items()
  if #items == 0 then
    return ui.info("No changes to review.")
  end
  vim.cmd.stopinsert() -- `/review` is sent from Insert mode
  local window = ui.file_window()
  if window then
    api.nvim_set_current_win(window)
  end
  if vim.fn.getqflist({ id = 0 }).id ~= quickfix_id then
    vim.fn.setqflist({}, " ", { title = "Agent changes", items = items })
    quickfix_id = vim.fn.getqflist({ id = 0 }).id
  end
  vim.cmd("belowright copen " .. math.min(#items, 10))
end

--- Goes to the next hunk (1) or the previous one (-1), on through the other files and round again.
function M.jump(direction)
  local buffer, line = api.nvim_get_current_buf(), vim.fn.line(".")
  local here = vim.iter(marks.list(buffer))
  local found = (direction > 0 and here or here:rev()):find(function(mark)
    return (mark.first - line) * direction > 0
  end)
  if found then
    return vim.cmd(("normal! %dG^zv"):format(found.first))
  end
  local files = vim.tbl_filter(function(file)
    return file.status ~= "deleted" and file.hunks[1] ~= nil
  end, changes.items)
  if #files == 0 then
    task.fail("No changes to review.")
  end
  local position = direction > 0 and 0 or 1
  for index, file in ipairs(files) do
    position = documents.buffer_of(file.path) == buffer and index or position
  end
  local file = files[(position - 1 + direction) % #files + 1]
  ui.open_file(file.path, file.hunks[direction > 0 and 1 or #file.hunks].startLine)
end

--- The params that narrow the session's changes to a scope.
local function narrowed(scope)
  local buffer, under = api.nvim_get_current_buf(), marks.at_cursor()
  local params = { sessionId = sessions.current_or_fail().id }
  if scope == "hunk" or scope == "" then
    params.hunkId = (under or task.fail("There is no change of the agent's under the cursor.")).hunk.id
    return params
  end
  refresh()
  if scope == "file" then
    params.path = (file_of(buffer) or task.fail("The agent has no changes to review in this file.")).path
  elseif scope ~= "turn" and scope ~= "all" then
    task.fail("Say hunk, file, turn or all.")
  elseif #changes.items == 0 then
    task.fail("No changes to review.")
  elseif scope == "turn" then
    params.turnId = under and under.hunk.turnId or changes.turns[#changes.turns]
  end
  return params
end

function M.keep(scope)
  daemon.call("changes.keep", narrowed(scope))
  refresh()
end

--- Names the files that another program may have written, and asks whether to revert them too.
function M.confirm_revert(files)
  local doubtful = {}
  for _, file in ipairs(files) do
    doubtful[#doubtful + 1] = file.duringCommand and relative(file.path) or nil
  end
  local names = table.concat(doubtful, ", ", 1, math.min(#doubtful, 8))
    .. (#doubtful > 8 and (" and %d more"):format(#doubtful - 8) or "")
  return #doubtful == 0
    or ui.confirm(("Changed while a command ran, perhaps by another program: %s."):format(names), "Revert")
end

--- Tells what a revert, a restore or a rewind did to the files.
function M.report(result, verb)
  documents.reload_clean()
  refresh()
  local said = #result.paths > 0
      and { ("%s %s."):format(verb, #result.paths == 1 and relative(result.paths[1]) or #result.paths .. " files") }
    or {}
  for _, conflict in ipairs(result.conflicts) do
    table.insert(said, ("Left %s as it is: %s"):format(relative(conflict.path), conflict.reason))
  end
  if #said > 0 then
    ui.info(table.concat(said, " "), result.conflicts[1] and vim.log.levels.WARN or nil)
  end
end

function M.revert(scope)
  local params = narrowed(scope)
  if params.hunkId or params.path or M.confirm_revert(daemon.call("changes.list", params).items) then
    M.report(daemon.call("changes.revert", params), "Reverted")
  end
end

function M.restore()
  M.report(daemon.call("changes.restore", { sessionId = sessions.current_or_fail().id }), "Restored")
end

function M.start()
  local group = api.nvim_create_augroup("agentls.review", {})
  api.nvim_create_autocmd({ "BufReadPost", "BufWinEnter", "TextChanged", "InsertLeave" }, {
    group = group,
    callback = function(event)
      buffer_touched(event.buf)
    end,
  })
  api.nvim_create_autocmd("CursorMoved", {
    group = group,
    callback = function(event)
      if mapped[event.buf] then
        marks.hint()
      end
    end,
  })
end

return M
