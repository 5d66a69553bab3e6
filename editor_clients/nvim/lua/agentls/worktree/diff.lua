--- A worktree's work as one diff in a buffer, and one of its files side by side.
local daemon = require("agentls.daemon")
local task = require("agentls.task")
local text = require("agentls.text")
local ui = require("agentls.ui")
local wording = require("agentls.review.wording")

local api = vim.api
local M = {}

local SIGNS = { context = " ", removed = "-", added = "+" }

local buffer, shown_id ---@type integer?, string?
local places = {} ---@type { file: table?, line: integer? }[] by the buffer's line

local function lines_of(diff)
  local lines, name = {}, wording.namer()
  places = {}
  local function add(line, file, number)
    table.insert(lines, (line:gsub("\n", " ")))
    places[#lines] = { file = file, line = number }
  end
  for _, note in ipairs(diff.notes or {}) do
    add("# " .. note)
  end
  for _, file in ipairs(diff.items) do
    local remark = wording.remark(file, name)
    add(("diff %s (%s)"):format(name(file.path), file.status .. (remark ~= "" and ", " .. remark or "")), file)
    if file.conflict then
      add((file.byHand and "! Cannot be applied: " or "! In conflict: ") .. file.conflict, file)
    end
    for _, hunk in ipairs(file.diffHunks) do
      add(
        ("@@ -%d,%d +%d,%d @@"):format(hunk.oldStart, hunk.oldCount, hunk.newStart, hunk.newCount),
        file,
        hunk.newStart
      )
      for _, block in ipairs(hunk.blocks) do
        for index, line in ipairs(block.lines) do
          add(SIGNS[block.kind] .. line, file, block.newStart + (block.kind == "removed" and 0 or index - 1))
        end
      end
    end
    if file.stat.truncated then
      add("# The diff is too long: this is only its start.", file)
    end
  end
  return diff.items[1] and lines or vim.list_extend(lines, { "# Nothing is left to apply." })
end

--- Lists it again, if it is open.
function M.refresh()
  if buffer and api.nvim_buf_is_valid(buffer) then
    local diff, failure = task.try(daemon.call, "worktree.diff", { sessionId = shown_id })
    if api.nvim_buf_is_valid(buffer) then
      places = {}
      vim.bo[buffer].modifiable = true
      api.nvim_buf_set_lines(buffer, 0, -1, true, diff and lines_of(diff) or text.lines("# " .. failure.message))
      vim.bo[buffer].modifiable = false
    end
  end
end

local function at_cursor()
  local place = places[vim.fn.line(".")]
  return place and place.file or task.fail("There is no file here."), place.line
end

local function open()
  local file, line = at_cursor()
  if file.status == "deleted" then
    task.fail("The agent has deleted this file.")
  end
  local opened = vim.fn.bufadd(file.worktreePath)
  vim.bo[opened].buflisted = true
  vim.cmd("hide buffer " .. opened) -- here, so that CTRL-O leads back
  vim.fn.cursor(math.max(line or 1, 1), 1)
end

local function side_by_side()
  local file = at_cursor()
  if file.binary then
    task.fail("It has no lines to compare.")
  end
  local found =
    daemon.call("worktree.diff", { sessionId = shown_id, paths = { file.path }, brief = true, texts = true })
  local now = vim.iter(found.items):find(function(item)
    return item.path == file.path
  end) or task.fail("This file has nothing left to apply.")
  local before = ui.scratch("before/" .. vim.fs.basename(file.path), text.lines((now.before:gsub("\r?\n$", ""))))
  vim.bo[before].filetype = vim.filetype.match({ filename = file.path }) or ""
  vim.cmd(("tab sbuffer %d | diffthis"):format(before))
  ui.map(before, "close", vim.cmd, "tabclose")
  local after = file.status == "deleted" and ui.scratch("after", {}) or vim.fn.bufadd(file.worktreePath)
  vim.cmd(("vertical rightbelow sbuffer %d | diffthis"):format(after))
end

---@param apply fun(session_id: string, paths: string[]?)
function M.open(session_id, apply)
  local diff = daemon.call("worktree.diff", { sessionId = session_id })
  local previous = ui.file_window() and api.nvim_win_get_buf(ui.file_window())
  buffer, shown_id = ui.scratch("worktree", lines_of(diff)), session_id
  vim.bo[buffer].filetype, vim.bo[buffer].bufhidden = "diff", "hide"
  ui.show(buffer)
  local hints = ui.hints({
    { "apply_file", "apply file" },
    { "apply_all", "apply all" },
    { "preview", "side by side" },
    { "close", "close" },
  })
  vim.wo[0][0].winbar = " Worktree  %#AgentlsHint#<CR> open · " .. text.for_bar(hints) .. "%<"
  vim.keymap.set("n", "<CR>", function()
    task.run(open)
  end, { buffer = buffer, nowait = true })
  ui.map(buffer, "preview", side_by_side)
  ui.map(buffer, "apply_file", function()
    apply(session_id, { at_cursor().path })
  end)
  ui.map(buffer, "apply_all", apply, session_id)
  ui.map(buffer, "close", function()
    vim.cmd(previous and api.nvim_buf_is_valid(previous) and "buffer " .. previous or "enew")
  end)
end

return M
